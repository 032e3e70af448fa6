// Generated text. A token is [text, step, loss]. Those of the prompt have no step.

const HIGH_LOSS = 10;

/** Subword vocabularies mark where a word begins, or where it goes on. */
function spaced(words) {
  if (words.some((word) => /[Ġ▁]/.test(word))) return words.map((word) => word.replace(/[Ġ▁]/g, " ").replace(/Ċ/g, "\n"));
  if (words.every((word) => [...word].length <= 1)) return words;
  return words.map((word) => (word.startsWith("##") ? word.slice(2) : ` ${word}`));
}

function wordView(text, [, step, loss], span, isBlind) {
  if (step === null) return element("span", { className: "prompt" }, text);
  if (isBlind) return text;
  const [, space, word] = text.match(/^(\s*)(.*)$/s);
  const view = element(Math.abs(step - span) <= 1 ? "mark" : "span", { className: "word" }, word);
  if (loss !== null) view.title = `loss ${rounded(loss)}`;
  view.style.setProperty("--heat", loss === null ? 0 : Math.min(loss / HIGH_LOSS, 1) ** 2);
  return [space, view];
}

Object.assign(task, {
  preview(example, { isBlind }) {
    const words = spaced(example.tokens.map(([text]) => text));
    const views = example.tokens.flatMap((token, n) => wordView(words[n], token, example.span, isBlind));
    return element(
      "div",
      { className: "preview generated" },
      example.showsInput && previewView(example.preview),
      element("div", { className: "words", dir: "auto" }, views),
    );
  },
});
