// A tag per token. A position is a step of the padded sequence, and `first` that of the first token.

const tokenAt = (example, position) => example.preview?.tokens?.[position - example.preview.first] || `position ${position}`;
const stepsOf = ({ preview }) => (preview.tokens ?? []).flatMap((token, n) => (token ? [preview.first + n] : []));
const wasSeen = (example, position) => position >= 0 && position < example.numSteps;

function tokenView(example, position, { isBlind, isCard }) {
  const token = tokenAt(example, position);
  if (!wasSeen(example, position)) return element("span", { className: "token cut", title: "The model never saw this word" }, token);
  const isSuspect = !isBlind && (position === example.position || example.suggestion.some(([at]) => at === position));
  const [before, now] = [task.labelAt(example, position), isCard ? decidedLabel(example, position) : undefined];
  const isChanged = now !== undefined && now !== before;
  const tag = (example.labels || isChanged) && element("small", {}, nameOf(now ?? before));
  const view = element(isSuspect ? "mark" : "span", { className: isChanged ? "token changed" : "token" }, token, tag);
  return isCard ? Object.assign(view, { role: "button", title: "Change this tag", onclick: () => openPicker([example], position) }) : view;
}

Object.assign(task, {
  preview(example, options) {
    if (!example.preview.tokens) return previewView(example.preview);
    return element("div", { className: "preview tokens" }, stepsOf(example).map((position) => tokenView(example, position, options)));
  },
  given(example, isBlind) {
    if (!isBlind) return [`“${tokenAt(example, example.position)}” is tagged `, bold(nameOf(example.given))];
    return example.preview.tokens ? [] : ["tagged ", bold(example.labels.map(nameOf).join(" "))];
  },
  suggestion(example) {
    const [[first, label], ...others] = example.suggestion;
    if (first === example.position && !others.length) return ["looks like ", bold(nameOf(label))];
    return ["looks like ", bold(example.suggestion.map((pair) => task.correction(pair, example)).join(", "))];
  },
  correction: ([position, label], example) => `${tokenAt(example, position)}: ${nameOf(label)}`,
  positions: (example) =>
    (example.preview.tokens ? stepsOf(example) : [...Array(example.numSteps).keys()])
      .filter((position) => wasSeen(example, position))
      .map((position) => [position, tokenAt(example, position)]),
});
