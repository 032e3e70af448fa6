// The queue: what it lists, where the reviewer is in it, and how it is drawn.

const PAGE_SIZE = 48;
const MAX_MISTAKES = 30;

const view = {
  queue: content.queues.find((queue) => queue.examples.length) ?? content.queues[0],
  listed: [], // The queue's examples after filtering and sorting. Deciding does not move them.
  cursor: 0, // One beyond the last example when the queue is finished.
  selected: new Set(),
};

const currentExample = () => view.listed[view.cursor];
const pageStart = () => PAGE_SIZE * Math.floor(clamped(view.cursor, view.listed.length - 1) / PAGE_SIZE);
const pageExamples = () => view.listed.slice(pageStart(), pageStart() + PAGE_SIZE);
const examplesOf = (queue) => queue.examples.map((number) => content.examples[number]);
const undecided = (examples) => examples.filter((example) => !store.get(example.id));
const isRandom = (example) => (view.queue.random ?? []).some((number) => content.examples[number] === example);
const hidesOpinion = (example) => Boolean(view.queue.isBlind) || isRandom(example);
const rivalOf = (example) => store.entries.get(example.id)?.rival;

/** The examples on which files or tabs differ, as a queue. Some may be on no other queue. */
function disagreements() {
  const examples = [...content.examples.keys()].filter((number) => rivalOf(content.examples[number]));
  const about = "Another file or report has decided these in another way. The newer decision holds until you decide again.";
  return { title: "Disagreements", about, examples, isDisagreements: true };
}

// Filtering

function searchText(example) {
  const { text, tokens, fields } = example.preview;
  const labels = element("div", {}, task.given(example, false), " ", example.suggestion.length ? task.suggestion(example) : []);
  return searchable([example.id, text, tokens?.join(" "), fields?.map((pair) => pair.join(": ")).join(" "), labels.textContent].join(" "));
}

/** Offers the values that `describe` gives in the queue, the most frequent first. */
function offer(select, describe, most = Infinity) {
  const groups = [...grouped(examplesOf(view.queue), describe)].filter(([value]) => value).sort((a, b) => b[1].length - a[1].length);
  setOptions(select, [["", "any"], ...groups.slice(0, most).map(([value, members]) => [value, `${value} (${count(members.length)})`])]);
  select.parentElement.hidden = !groups.length;
}

function openQueue(queue) {
  view.queue = queue;
  byId("filters").reset();
  byId("filters").hidden = queue.isBlind || Boolean(queue.groups); // Their order matters.
  byId("about").textContent = queue.about;
  offer(byId("class"), task.group);
  offer(byId("mistake"), (example) => example.mistake, MAX_MISTAKES);
  applyFilters();
}

function applyFilters() {
  const [query, group, mistake, status, sort] = ["search", "class", "mistake", "status", "sort"].map((id) => byId(id).value);
  const wanted = searchable(query);
  view.listed = examplesOf(view.queue).filter(
    (example) =>
      (!group || task.group(example) === group) &&
      (!mistake || example.mistake === mistake) &&
      (!status || (store.get(example.id)?.decision ?? "none") === status) &&
      (!wanted || (example.searchText ??= searchText(example)).includes(wanted)),
  );
  const score = (example) => example.scores[sort] ?? -Number.MAX_VALUE;
  if (sort) view.listed.sort((a, b) => score(b) - score(a));
  if (byId("reverse").checked) view.listed.reverse();
  view.selected.clear();
  // Work goes on where it stopped.
  view.cursor = Math.max(0, sort ? 0 : view.listed.indexOf(undecided(view.listed)[0]));
  draw();
}

// Drawing

/** Whether the members that are not dropped would train on different labels. */
function isInConflict(members) {
  const left = members.filter((example) => store.get(example.id)?.decision !== "drop");
  const positions = content.hasSeveral ? [...Array(Math.max(content.names.length, ...left.map(({ labels }) => labels?.length ?? 0))).keys()] : [WHOLE];
  return new Set(left.map((example) => String(positions.map((position) => decidedLabel(example, position))))).size > 1;
}

/** The line above a group, which also makes it begin a row. */
function groupView(place) {
  const { groups } = view.queue;
  if (!groups || (place > pageStart() && groups[place] === groups[place - 1])) return [];
  const members = view.listed.filter((_, other) => groups[other] === groups[place]);
  if (!view.queue.needsOneLabel) return element("div", { className: "group" }, `Group of ${members.length} `, button("Select it", () => setSelection(members)));
  const isOpen = isInConflict(members);
  return element("div", { className: isOpen ? "group open" : "group" }, `Group of ${members.length}: ${isOpen ? "the labels still differ" : "✓ settled"}`);
}

/** The cards on the page, by example, each with the state that it was drawn in. */
let drawnCards = new Map();

function cardAt(place) {
  const example = view.listed[place];
  const sort = byId("sort").value || view.queue.score;
  const options = {
    isBlind: hidesOpinion(example),
    isSelected: view.selected.has(example),
    caption: isRandom(example) ? "drawn at random" : sort && `${content.scoreNames[sort]} ${rounded(example.scores[sort])}`,
  };
  const state = JSON.stringify([place, options, versionOf(store.get(example.id)), rivalOf(example)]);
  if (drawnCards.get(example)?.state === state) return drawnCards.get(example);
  const card = cardView(example, { ...options, onSelect: (event) => select(place, event.shiftKey) });
  card.onclick = (event) => {
    if (event.target.closest("button, label, [role=button]")) return;
    moveTo(place, { scrolls: false });
    if (event.target.matches("img") || !byId("detail").offsetParent) enlarge();
  };
  return { card, state };
}

/** Only the cards that have changed are replaced, which keeps a key quick. */
function drawCards() {
  drawnCards = new Map(pageExamples().map((example, n) => [example, cardAt(pageStart() + n)]));
  const nodes = [...drawnCards.values()].flatMap(({ card }, n) => [groupView(pageStart() + n), card].flat());
  const shown = [...byId("cards").children];
  const isInPlace = shown.length === nodes.length && nodes.every((node, n) => node === shown[n] || !node.isConnected);
  if (isInPlace) nodes.forEach((node, n) => node === shown[n] || shown[n].replaceWith(node));
  else byId("cards").replaceChildren(...nodes);
  const [first, total] = [pageStart(), view.listed.length];
  byId("place").textContent = total ? `${count(first + 1)}–${count(first + pageExamples().length)} of ${count(total)}` : "No example matches.";
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE_SIZE >= total;
}

function endView() {
  if (!view.listed.length) return [];
  const open = undecided(view.listed);
  const toFirst = button(`Go to the first of ${count(open.length)} undecided`, () => moveTo(view.listed.indexOf(open[0])));
  return [element("p", { className: "end" }, "This queue is finished. ", open.length > 0 && toFirst)];
}

function drawCurrent() {
  const example = currentExample();
  byId("cards").querySelectorAll(".card").forEach((card, n) => {
    const isCurrent = pageStart() + n === view.cursor;
    card.classList.toggle("current", isCurrent);
    card.tabIndex = isCurrent ? 0 : -1;
  });
  const details = (withActions) => (example ? detailViews(example, hidesOpinion(example), withActions) : endView());
  byId("detail").replaceChildren(...(example ? details(false) : []));
  byId("end").replaceChildren(...(example ? [] : endView()));
  byId("enlarged-body").replaceChildren(...(byId("enlarged").open ? details(true) : []));
}

function drawQueues() {
  const differing = disagreements();
  const queues = differing.examples.length || view.queue.isDisagreements ? [...content.queues, differing] : content.queues;
  const tab = (queue) =>
    button(`${queue.title} (${count(queue.examples.length)})`, () => (openQueue(queue), focusCurrent()), { ariaPressed: String(queue.title === view.queue.title) });
  byId("queues").replaceChildren(...queues.map(tab));
  const unseen = store.all().filter((entry) => entry.rival && !entry.isStray && !examplesById.has(entry.id)).map(({ id }) => id);
  byId("unseen").hidden = !unseen.length;
  byId("unseen").textContent = `Files also disagree about ${counted(unseen.length, "example")} that this page does not show (${unseen.slice(0, 10).join(", ")}). The newer decisions hold. To see them, save, and write the report with that file.`;
}

function drawTally() {
  const made = store.all().filter((entry) => !entry.isStray);
  const total = (name) => count(made.filter(({ decision }) => decision === name).length);
  const unsaved = store.unsaved().length;
  byId("tally").textContent = `${total("keep")} kept, ${total("relabel")} relabelled, ${total("drop")} dropped`;
  byId("unsaved").textContent = unsaved ? `${count(unsaved)} not saved` : "";
  byId("undo").disabled = !store.history.length;
  byId("no-storage").hidden = store.isStored;
}

function drawSelection() {
  const selected = [...view.selected];
  const all = undecided(view.listed).filter((example) => !isRandom(example));
  byId("bulk").hidden = !selected.length;
  byId("bulk").replaceChildren(
    bold(`${count(selected.length)} selected`),
    actionsView(selected, selected.every(hidesOpinion)),
    button(`Select all ${count(all.length)} undecided`, () => setSelection(all)),
    button("Deselect", () => setSelection([])),
  );
}

/** Only an unbroken run of decisions from the start is a random sample; see spot_check.py. */
function drawEstimate() {
  byId("estimate").hidden = !view.queue.isBlind;
  if (!view.queue.isBlind) return;
  const { ids, minimum, percents } = content.spotCheck;
  const gap = ids.findIndex((id) => !store.get(id));
  const checked = gap < 0 ? ids : ids.slice(0, gap);
  const wrong = checked.filter((id) => store.get(id).decision !== "keep").length;
  const [share, low, high] = percents[checked.length][wrong];
  const text =
    checked.length < minimum
      ? `Decide at least the first ${minimum}, skipping none, for an estimate. So far: ${checked.length}.`
      : `${wrong} of ${checked.length} random labels were wrong, so about ${share}% of all are (95% interval: ${low}% to ${high}%).`;
  const skipped = view.listed.indexOf(examplesById.get(ids[gap]));
  const isSkipped = skipped >= 0 && skipped < view.cursor;
  byId("estimate").replaceChildren(element("span", {}, text), isSkipped ? button("It stops at a card that you skipped: go there", () => moveTo(skipped)) : "");
}

function draw() {
  for (const part of [drawQueues, drawCards, drawCurrent, drawTally, drawSelection, drawEstimate]) part();
}
