// The queue: what it lists, where the reviewer is in it, and what each control and key does.

const PAGE_SIZE = 48;

const view = {
  queue: content.queues.find((queue) => queue.examples.length) ?? content.queues[0],
  listed: [], // The queue's examples after filtering and sorting. Deciding does not move them.
  cursor: 0,
  selected: new Set(),
};

const currentExample = () => view.listed[view.cursor];
const pageStart = () => view.cursor - (view.cursor % PAGE_SIZE);
const pageExamples = () => view.listed.slice(pageStart(), pageStart() + PAGE_SIZE);
const examplesOf = (queue) => queue.examples.map((number) => content.examples[number]);
const mistakeOf = (example) => (hasSuggestion(example) ? task.mistake(example) : "");

/** One decides the exceptions and then selects the rest, which must leave the exceptions alone. */
function stillOpen(examples) {
  const undecided = examples.filter((example) => !store.get(example.id));
  return undecided.length ? undecided : examples;
}

// Filtering

function searchText(example) {
  const parts = [example.id, example.text, example.tokens?.join(" "), example.fields?.map((pair) => pair.join(": ")).join("\n")];
  return parts.join("\n").toLowerCase();
}

/** Offers each value that `describe` gives in the queue, the most frequent first. */
function offer(select, describe) {
  const sizes = new Map();
  for (const value of examplesOf(view.queue).map(describe)) if (value) sizes.set(value, 1 + (sizes.get(value) ?? 0));
  const values = [...sizes].sort((a, b) => b[1] - a[1]).map(([value, size]) => [value, `${value} (${count(size)})`]);
  setOptions(select, [["", "any"], ...values]);
  select.parentElement.hidden = !values.length;
}

function openQueue(queue) {
  view.queue = queue;
  byId("filters").reset();
  byId("filters").hidden = queue.isBlind; // A spot check is valid only in its random order.
  byId("about").textContent = queue.about;
  content.queues.forEach((other, n) => (byId("queues").children[n].ariaPressed = String(other === queue)));
  offer(byId("class"), task.group);
  offer(byId("mistake"), mistakeOf);
  applyFilters();
}

function applyFilters() {
  const [query, group, mistake, status, sort] = ["search", "class", "mistake", "status", "sort"].map((id) => byId(id).value);
  const wanted = query.trim().toLowerCase();
  view.listed = examplesOf(view.queue).filter(
    (example) =>
      (!group || task.group(example) === group) &&
      (!mistake || mistakeOf(example) === mistake) &&
      (!status || (store.get(example.id)?.decision ?? "none") === status) &&
      (!wanted || searchText(example).includes(wanted)),
  );
  const score = (example) => example.scores[sort] ?? -Number.MAX_VALUE;
  if (sort) view.listed.sort((a, b) => score(b) - score(a));
  if (byId("reverse").checked) view.listed.reverse();
  view.selected.clear();
  // Work goes on where it stopped.
  view.cursor = Math.max(0, sort ? 0 : view.listed.findIndex((example) => !store.get(example.id)));
  draw();
}

// Drawing

function drawCards() {
  const cards = pageExamples().map((example, n) => {
    const place = pageStart() + n;
    const sort = byId("sort").value || view.queue.score;
    const card = cardView(example, {
      isBlind: view.queue.isBlind,
      isSelected: view.selected.has(example),
      onSelect: (event) => select(place, event.shiftKey),
      caption: sort && `${content.scoreNames[sort]} ${rounded(example.scores[sort])}`,
    });
    card.onclick = (event) => {
      if (event.target.closest("button, label, .token")) return;
      moveTo(place);
      if (event.target.matches("img") || !byId("detail").offsetParent) enlarge();
    };
    return card;
  });
  byId("cards").replaceChildren(...cards);
  const [first, total] = [pageStart(), view.listed.length];
  byId("place").textContent = total ? `${count(first + 1)}–${count(first + cards.length)} of ${count(total)}` : "No example matches.";
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE_SIZE >= total;
}

function drawCurrent() {
  [...byId("cards").children].forEach((card, n) => {
    const isCurrent = pageStart() + n === view.cursor;
    card.classList.toggle("current", isCurrent);
    card.tabIndex = isCurrent ? 0 : -1;
  });
  const details = (withActions) => (currentExample() ? detailViews(currentExample(), view.queue.isBlind, withActions) : []);
  byId("detail").replaceChildren(...details(false));
  byId("enlarged-body").replaceChildren(...(byId("enlarged").open ? details(true) : []));
}

function drawTally() {
  const made = [...store.current.values()];
  const total = (name) => count(made.filter(({ decision }) => decision === name).length);
  const unsaved = store.unsavedIds().length;
  byId("tally").textContent = `${total("keep")} kept, ${total("relabel")} relabelled, ${total("drop")} dropped`;
  byId("unsaved").textContent = unsaved ? `${count(unsaved)} not saved` : "";
  byId("undo").disabled = !store.history.length;
  byId("no-storage").hidden = store.isStored;
}

function drawSelection() {
  const selected = [...view.selected];
  const all = stillOpen(view.listed);
  byId("bulk").hidden = !selected.length;
  byId("bulk").replaceChildren(
    bold(`${count(selected.length)} selected`),
    actionsView(selected, view.queue.isBlind),
    button(`Select all ${count(all.length)}`, () => setSelection(all)),
    button("Deselect", () => setSelection([])),
  );
}

/** Only an unbroken run of decisions from the start is a random sample; see spot_check.py. */
function drawEstimate() {
  byId("estimate").hidden = !view.queue.isBlind;
  if (!view.queue.isBlind) return;
  const { ids, minimum, intervals } = content.spotCheck;
  const gap = ids.findIndex((id) => !store.get(id));
  const checked = gap < 0 ? ids : ids.slice(0, gap);
  const wrong = checked.filter((id) => store.get(id).decision !== "keep").length;
  const [low, high] = intervals[checked.length][wrong];
  byId("estimate").textContent =
    checked.length < minimum
      ? `Decide at least the first ${minimum}, skipping none, for an estimate. So far: ${checked.length}.`
      : `${wrong} of ${checked.length} random labels were wrong, so about ${Math.round((100 * wrong) / checked.length)}% ` +
        `of all are (95% interval: ${low}% to ${high}%).`;
}

function draw() {
  drawCards();
  drawCurrent();
  drawTally();
  drawSelection();
  drawEstimate();
}

// Acting

function focusCurrent() {
  if (document.querySelector("dialog[open]")) return;
  const card = byId("cards").querySelector(".current");
  card?.focus({ preventScroll: true });
  card?.scrollIntoView({ block: "nearest" });
}

function moveTo(place) {
  const start = pageStart();
  view.cursor = Math.max(0, Math.min(place, view.listed.length - 1));
  if (pageStart() !== start) drawCards();
  drawCurrent();
  focusCurrent();
}

function turnPage(step) {
  const place = pageStart() + step * PAGE_SIZE;
  if (place >= 0 && place < view.listed.length) moveTo(place);
}

function setSelection(examples) {
  view.selected = new Set(examples);
  draw();
  focusCurrent();
}

/** Toggles one example, or selects all from the current one up to it. */
function select(place, isRange = false) {
  const [from, to] = isRange ? [Math.min(place, view.cursor), Math.max(place, view.cursor)] : [place, place];
  const chosen = view.listed.slice(from, to + 1);
  view.cursor = place;
  if (!isRange && view.selected.delete(chosen[0])) setSelection(view.selected);
  else setSelection([...view.selected, ...chosen]);
}

/** A correction to the label that an example was given takes an earlier one back. */
function withCorrection(example, [position, label]) {
  const earlier = store.get(example.id);
  const changesNothing = position === example.position && label === example.given && !content.wasCorrected;
  if (!changesNothing) return corrected(earlier, [position, label]);
  const corrections = (earlier?.corrections ?? []).filter(([other]) => other !== position);
  return corrections.length ? { decision: "relabel", corrections } : { decision: "keep" };
}

/** If this run trained on a correction, the label on show is that one, and keeping it must not undo it. */
function kept(example) {
  const earlier = store.get(example.id);
  const wasTrainedOn = (position, label) => position !== example.position || label === example.given;
  const stays = content.wasCorrected && earlier?.corrections?.every((pair) => wasTrainedOn(...pair));
  return stays ? earlier : { decision: "keep" };
}

/** Gives each example the decision that `decisionFor` returns, and moves on to the next. */
function commit(examples, decisionFor) {
  store.apply(examples.map((example) => [example.id, decisionFor(example)]));
  const [first] = examples;
  notify(examples.length === 1 ? `Example ${first.id}: ${decisionText(first) || "undecided"}` : `Changed ${counted(examples.length, "example")}.`);
  const changed = new Set(examples);
  const last = view.listed.findLastIndex((example) => changed.has(example));
  view.cursor = Math.min(store.get(first.id) ? last + 1 : last, view.listed.length - 1);
  setSelection([...view.selected].filter((example) => !changed.has(example)));
}

const chosenExamples = () => (view.selected.size ? [...view.selected] : view.listed.slice(view.cursor, view.cursor + 1));

function relabelAs(label) {
  const examples = chosenExamples();
  if (examples.length) commit(examples, (example) => withCorrection(example, [-1, label]));
}

function decide(action, examples = chosenExamples()) {
  if (!examples.length) return;
  const suggested = view.queue.isBlind ? [] : examples.filter(hasSuggestion);
  if (action === "relabel" && suggested.length) {
    commit(suggested, (example) => withCorrection(example, [example.position, example.suggested]));
  } else if (action === "relabel" || action === "pick") {
    if (task.hasLabels) openPicker(examples);
  } else {
    commit(examples, { keep: kept, drop: () => ({ decision: "drop" }), clear: () => undefined }[action]);
  }
}

function undo() {
  const ids = store.undo();
  const place = view.listed.findIndex((example) => example.id === ids[0]);
  if (place >= 0) view.cursor = place;
  notify(ids.length ? `Took back ${counted(ids.length, "decision")}.` : "There is nothing to undo.");
  draw();
  focusCurrent();
}

function save() {
  saveDecisions();
  drawTally();
}

function enlarge() {
  if (!currentExample() || byId("enlarged").open) return;
  byId("enlarged").showModal();
  drawCurrent();
}

// Controls and keys

const numColumns = () => getComputedStyle(byId("cards")).gridTemplateColumns.split(" ").length;

const KEYS = {
  k: () => decide("keep"),
  r: () => decide("relabel"),
  l: () => decide("pick"),
  d: () => decide("drop"),
  c: () => decide("clear"),
  u: undo,
  s: save,
  x: (event) => currentExample() && select(view.cursor, event.shiftKey),
  a: () => setSelection(view.selected.size ? [] : stillOpen(pageExamples())),
  n: () => turnPage(1),
  p: () => turnPage(-1),
  "/": () => byId("search").focus(),
  arrowleft: () => moveTo(view.cursor - 1),
  arrowright: () => moveTo(view.cursor + 1),
};

// Elsewhere on the page, these keys scroll or press a button.
const KEYS_ON_A_CARD = {
  arrowup: () => moveTo(view.cursor - numColumns()),
  arrowdown: () => moveTo(view.cursor + numColumns()),
  enter: enlarge,
  " ": KEYS.x,
  escape: () => setSelection([]),
};

function onKey(event) {
  const key = event.key.toLowerCase();
  if (byId("picker").open || event.altKey) return;
  let action;
  if (event.target.matches("select, input:not([type=checkbox])")) action = key === "enter" && focusCurrent;
  else if (event.ctrlKey || event.metaKey) action = { z: undo, s: save }[key];
  else action = KEYS[key] ?? (event.target.matches(".card") && KEYS_ON_A_CARD[key]);
  if (!action) return;
  event.preventDefault();
  // A key that is held down must not decide about examples that nobody has seen.
  if (!event.repeat || key.startsWith("arrow")) action(event);
}

function start() {
  const tab = (queue) => button(`${queue.title} (${count(queue.examples.length)})`, () => openQueue(queue));
  byId("queues").append(...content.queues.map(tab));
  byId("cards").classList.toggle("wide", content.examples.some((example) => example.text || example.tokens || example.fields));
  for (const hint of document.querySelectorAll("[data-needs-labels]")) hint.hidden = !task.hasLabels;
  setOptions(byId("sort"), [["", "rank"], ...content.scoreNames.map((name, n) => [n, `highest ${name}`])]);

  if (content.task === "classes" && content.names.length <= 10) {
    content.names.forEach((name, number) => {
      KEYS[number] = () => relabelAs(number);
      byId("class-keys").append(element("span", {}, element("kbd", {}, number), ` ${name}`));
    });
  }

  byId("filters").oninput = applyFilters;
  byId("filters").onsubmit = (event) => event.preventDefault();
  byId("previous").onclick = () => turnPage(-1);
  byId("next").onclick = () => turnPage(1);
  byId("undo").onclick = undo;
  byId("save").onclick = save;
  byId("load").onclick = () => byId("file").click();
  byId("file").onchange = async ({ target }) => {
    if (target.files.length) await loadDecisions(target.files[0]);
    target.value = ""; // So that the same file can be chosen again.
    draw();
  };
  byId("enlarged").onclose = byId("picker").onclose = focusCurrent;
  document.addEventListener("keydown", onKey);
  window.addEventListener("beforeunload", (event) => store.unsavedIds().length && event.preventDefault());
  // Another tab on the same data has decided something.
  window.addEventListener("storage", ({ key }) => {
    if (key !== store.key) return;
    store.read();
    draw();
  });
  openQueue(view.queue);
}

start();
