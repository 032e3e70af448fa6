// How an example is drawn: as a card in the queue, and in detail.

const pairView = (name, value) => [element("dt", { title: name }, name), element("dd", {}, value)];

function previewView({ images = [], text, fields }) {
  return element(
    "div",
    { className: "preview" },
    images.length > 0 && element("div", { className: "images" }, images.map((src) => element("img", { src, alt: "The example" }))),
    text && element("div", { className: "text", dir: "auto" }, text),
    fields && element("dl", { className: "fields" }, fields.flatMap((pair) => pairView(...pair))),
  );
}

/** A decision in words. Putting back a label that this run had corrected is a change too. */
function decisionText(example, entry) {
  if (!entry?.decision || entry.decision === "drop") return entry?.decision ? "✕ dropped" : "";
  const restored = example.trained.map(([position, , original]) => [position, original]).filter(([, label]) => label !== null);
  const changes = [...new Map([...restored, ...entry.corrections])];
  return changes.length ? `→ ${changes.map((pair) => task.correction(pair, example)).join(", ")}` : "✓ kept";
}

function rivalView(example) {
  const rival = rivalOf(example);
  const action = (text, name) => button(text, () => decide(name, [example], true));
  return rival && element("div", { className: "rival" }, `older: ${decisionText(example, rival)} `, action("Take the older", "rival"), action("Keep the newer", "mine"));
}

/** In a blind queue the model's opinion is hidden, so that it does not sway the reviewer. */
function labelViews(example, isBlind) {
  const opinion = example.suggestion.length ? task.suggestion(example) : [];
  const remark = example.isFlagged || !content.hasVerdicts ? "" : opinion.length ? " (not flagged)" : "not flagged";
  return [
    element("div", { className: "given" }, task.given(example, isBlind), example.trained.length > 0 && " (corrected)"),
    !isBlind && element("div", { className: example.isFlagged ? "note" : "note unflagged" }, opinion, remark),
    element("div", { className: "decision" }, decisionText(example, store.get(example.id))),
    rivalView(example),
  ];
}

/** The buttons that decide about `examples`. Their keys do the same; see review.js. */
function actionsView(examples, isBlind, tabIndex = 0) {
  const made = examples.length === 1 && store.get(examples[0].id)?.decision;
  const action = (text, name, title, disabled = false) =>
    button(text, () => decide(name, examples, true), { title, tabIndex, name, disabled, ariaPressed: String(made === name) });
  // Every card has each button in the same place.
  const hasSuggestion = examples.some((example) => example.suggestion.length);
  return element(
    "div",
    { className: "actions" },
    action("Keep", "keep", "It is right as it is shown (K)"),
    content.labelKind && !isBlind && action("Relabel", "relabel", "Take the suggestion (R)", !hasSuggestion),
    content.labelKind && action("Other…", "pick", "Choose a label (L)"),
    action("Drop", "drop", "Leave it out of training (D)"),
  );
}

function cardView(example, { isBlind, isSelected, onSelect, caption }) {
  const box = element("input", { type: "checkbox", checked: isSelected, tabIndex: -1, onclick: onSelect, ariaLabel: "Select" });
  // The end of a path says more than its beginning.
  const shortId = example.id.length > 20 && example.preview.images ? `…${example.id.slice(-19)}` : example.id;
  const card = element(
    "div",
    { className: isSelected ? "card selected" : "card", role: "listitem", tabIndex: -1 },
    element("label", { className: "id", title: example.id }, box, element("span", {}, shortId)),
    task.preview(example, { isBlind, isCard: true }),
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

/** Other examples to compare the current one with. Each needs a `preview`, and may have a `caption`. */
function besideView(title, others) {
  const visible = others.filter(({ preview }) => Object.keys(preview).length);
  const views = visible
    .slice(0, visible[0]?.preview.images ? 4 : 2) // Texts take more room than thumbnails.
    .map((other) => element("div", {}, task.preview(other, { isBlind: false, isCard: false }), other.caption));
  return views.length ? [element("h3", {}, title), element("div", { className: "beside" }, views)] : [];
}

/** The examples that the model finds most alike. Their labels explain its prediction. */
function neighboursView(example) {
  const views = (example.neighbours ?? []).map((place) => {
    const { preview, id, label } = content.neighbours[place];
    const name = Object.keys(preview).length ? "" : ` id ${id}`;
    return element("div", { title: `id ${id}` }, previewView(preview), element("small", {}, bold(label), name));
  });
  const title = content.hasTrainingSet ? "Nearest training examples" : "Nearest examples";
  return views.length ? [element("h3", {}, title), element("div", { className: "beside neighbours" }, views)] : [];
}

function detailViews(example, isBlind, withActions) {
  // Of several labels, even the one that is singled out would give the model's opinion away.
  const compared = [...new Set(task.comparedWith(example))].slice(0, !isBlind ? 3 : content.hasSeveral ? 0 : 1);
  const scores = content.scoreNames.flatMap((name, n) => pairView(name, rounded(example.scores[n])));
  const modelsView = () => [
    element("h3", {}, "Its loss, and the median in grey"),
    lossChart(example.losses),
    element("details", {}, element("summary", {}, "Scores"), element("dl", { className: "fields" }, scores)),
  ];
  return [
    withActions && actionsView([example], isBlind),
    element("div", { className: "large" }, task.preview(example, { isBlind, isCard: true })),
    element("div", { className: "quiet" }, `id ${example.id}`),
    labelViews(example, isBlind),
    isBlind ? [] : neighboursView(example),
    compared.map((label) => besideView(`Trusted examples of “${nameOf(label)}”`, content.trusted[label] ?? [])),
    isBlind ? [] : modelsView(),
  ]
    .flat(3)
    .filter(Boolean);
}
