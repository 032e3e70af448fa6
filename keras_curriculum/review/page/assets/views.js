// How an example is drawn: as a card in the queue, and in detail.

const examplesById = new Map(content.examples.map((example) => [example.id, example]));

function tokensView(example, isBlind) {
  const changed = new Set((store.get(example.id)?.corrections ?? []).map(([position]) => position));
  const tokens = example.tokens.map((token, position) => {
    const isSuspect = position === example.position && !isBlind;
    const properties = { className: changed.has(position) ? "token changed" : "token" };
    // A trusted example is only there to be looked at, and has no id.
    if (example.id) Object.assign(properties, { title: "Change this tag", onclick: () => openPicker([example], position) });
    const tag = example.tags && element("small", {}, nameOf(example.tags[position] ?? -1));
    return token && element(isSuspect ? "mark" : "span", properties, token, tag);
  });
  return element("div", { className: "tokens" }, tokens);
}

function previewView(example, isBlind = false) {
  const fields = example.fields?.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);
  return element(
    "div",
    { className: "preview" },
    example.image && element("img", { src: example.image, alt: `Example ${example.id ?? ""}` }),
    example.tokens && tokensView(example, isBlind),
    example.text && element("div", { className: "text", dir: "auto" }, example.text),
    fields && element("dl", { className: "fields" }, fields),
  );
}

function decisionText(example) {
  const { decision, corrections } = store.get(example.id) ?? {};
  if (corrections) return `→ ${corrections.map((pair) => task.correction(pair, example)).join(", ")}`;
  return { keep: "✓ kept", drop: "✕ dropped" }[decision] ?? "";
}

/** In a blind queue the model's opinion is hidden, so that it does not sway the reviewer. */
function labelViews(example, isBlind) {
  const noteClass = example.disputed ? "note" : "note undisputed";
  const opinion = hasSuggestion(example) ? task.suggestion(example) : [];
  const remark = example.disputed || !task.hasLabels ? "" : opinion.length ? " (not disputed)" : "not disputed";
  const showsEveryTag = example.tokens && example.tags;
  return [
    !(isBlind && showsEveryTag) && element("div", { className: "given" }, task.given(example)),
    !isBlind && element("div", { className: noteClass }, opinion, remark),
    element("div", { className: "decision" }, decisionText(example)),
  ];
}

/** The buttons that decide about `examples`. Their keys do the same; see review.js. */
function actionsView(examples, isBlind, tabIndex = 0) {
  const made = examples.length === 1 && store.get(examples[0].id)?.decision;
  const action = (text, name, title) =>
    button(text, () => decide(name, examples), { title, tabIndex, name, ariaPressed: String(made === name) });
  return element(
    "div",
    { className: "actions" },
    action("Keep", "keep", "The label is right (K)"),
    !isBlind && examples.some(hasSuggestion) && action("Relabel", "relabel", "Take the suggestion (R)"),
    task.hasLabels && action("Other…", "pick", "Choose a label (L)"),
    action("Drop", "drop", "Leave it out of training (D)"),
  );
}

function cardView(example, { isBlind, isSelected, onSelect, caption }) {
  const box = element("input", { type: "checkbox", checked: isSelected, tabIndex: -1, onclick: onSelect, ariaLabel: "Select" });
  // The end of a path says more than its beginning.
  const shortId = example.id.length > 20 && example.image ? `…${example.id.slice(-19)}` : example.id;
  const card = element(
    "div",
    { className: isSelected ? "card selected" : "card", role: "listitem", tabIndex: -1 },
    element("label", { className: "id", title: example.id }, box, element("span", {}, shortId)),
    previewView(example, isBlind),
    caption && element("div", { className: "quiet" }, caption),
    labelViews(example, isBlind),
    actionsView([example], isBlind, -1),
  );
  Object.assign(card.dataset, { id: example.id, decision: store.get(example.id)?.decision ?? "" });
  return card;
}

function svgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function lossChart(losses) {
  const [left, right, top, bottom] = [44, 294, 8, 66];
  const known = [...losses, ...content.medianLosses].filter((loss) => loss !== null);
  const [low, high] = [Math.min(0, ...known), Math.max(...known, 1e-9)];
  const x = (n) => left + ((right - left) * n) / Math.max(losses.length - 1, 1);
  const y = (loss) => bottom - ((bottom - top) * (loss - low)) / (high - low);
  const line = (values, kind) => {
    // An epoch without a value leaves a gap; "h0" draws a lone value as a dot.
    const steps = values.map((loss, n) => (loss === null ? "" : `${values[n - 1] == null ? "M" : "L"}${x(n)} ${y(loss)}h0`));
    return svgElement("path", { d: steps.join(""), class: kind });
  };
  const label = (text, atX, atY, anchor = "end") => svgElement("text", { x: atX, y: atY, "text-anchor": anchor }, text);
  return svgElement(
    "svg",
    { viewBox: "0 0 300 84", class: "chart", role: "img", "aria-label": `Loss by epoch: ${losses.map(rounded).join(", ")}` },
    line(content.medianLosses, "median"),
    line(losses, "own"),
    label(String(Number(high.toPrecision(2))), left - 6, top + 4),
    label(String(Number(low.toPrecision(2))), left - 6, bottom + 3),
    label("epoch 0", left, 81, "start"),
    label(String(content.lastEpoch), right, 81),
  );
}

function trustedView(label) {
  const trusted = (content.trusted[label] ?? []).filter((preview) => Object.keys(preview).length);
  // Texts take more room than thumbnails.
  const previews = trusted.slice(0, trusted[0]?.image ? 4 : 2).map((preview) => previewView(preview));
  if (!previews.length) return [];
  return [element("h3", {}, `Trusted examples of “${nameOf(label)}”`), element("div", { className: "trusted" }, previews)];
}

function detailViews(example, isBlind, withActions) {
  const scores = content.scoreNames.flatMap((name, n) => [element("dt", {}, name), element("dd", {}, rounded(example.scores[n]))]);
  const modelsView = () => [
    namesLabels ? trustedView(example.suggested) : [],
    element("h3", {}, "Its loss, and the median in grey"),
    lossChart(example.losses),
    element("details", {}, element("summary", {}, "Scores"), element("dl", { className: "fields" }, scores)),
  ];
  return [
    element("div", { className: "large" }, previewView(example, isBlind)),
    element("div", { className: "quiet" }, `id ${example.id}`),
    labelViews(example, isBlind),
    withActions && actionsView([example], isBlind),
    trustedView(namesLabels ? example.given : !isBlind && example.position),
    isBlind ? [] : modelsView(),
  ]
    .flat(2)
    .filter(Boolean);
}
