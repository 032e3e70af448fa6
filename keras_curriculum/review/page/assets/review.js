// What each control and key does. Each acts once, and on what is in view.

const currentCard = () => byId("cards").querySelector(".current");

function focusCurrent({ scrolls = true } = {}) {
  if (document.querySelector("dialog[open]")) return;
  const target = currentCard() ?? byId("end");
  target.focus({ preventScroll: true });
  // The card must clear the bar, whose height varies.
  document.documentElement.style.scrollPaddingTop = `${byId("bar").offsetHeight + 8}px`;
  if (scrolls) target.scrollIntoView({ block: "nearest" });
}

/** A selection does not outlast its page. */
function moveTo(place, options) {
  const start = pageStart();
  view.cursor = clamped(place, view.listed.length - 1);
  if (pageStart() !== start) {
    view.selected.clear();
    draw();
  } else {
    drawCurrent();
    drawEstimate();
  }
  focusCurrent(options);
}

function turnPage(step) {
  const place = pageStart() + step * PAGE_SIZE;
  if (place >= 0 && place < view.listed.length) moveTo(place);
}

/** To the nearest card of the row above or below. Groups leave some rows short. */
function moveByRow(step) {
  const cards = [...byId("cards").querySelectorAll(".card")];
  const from = currentCard() ?? cards.at(-1);
  const beyond = cards.filter((card) => step * (card.offsetTop - from.offsetTop) > 0);
  const distance = (card) => 1e4 * Math.abs(card.offsetTop - from.offsetTop) + Math.abs(card.offsetLeft - from.offsetLeft);
  const [nearest] = beyond.sort((a, b) => distance(a) - distance(b));
  moveTo(pageStart() + (nearest ? cards.indexOf(nearest) : step > 0 ? cards.length : -1));
}

function setSelection(examples, options) {
  view.selected = new Set(byId("enlarged").open ? [] : examples);
  draw();
  focusCurrent(options);
}

/** Toggles one example, or selects all from the current one up to it. */
function select(place, isRange = false) {
  const [from, to] = isRange ? [Math.min(place, view.cursor), Math.max(place, view.cursor)] : [place, place];
  const chosen = view.listed.slice(from, to + 1);
  view.cursor = place;
  if (!isRange && view.selected.delete(chosen[0])) setSelection(view.selected);
  else setSelection([...view.selected, ...chosen]);
}

/** One decides the exceptions and then selects the rest, which must leave the exceptions alone. */
function selectTheRest() {
  const rest = undecided(pageExamples());
  if (!rest.length) notify("Every example on this page is decided, so none is selected.");
  // What suits the suspects seldom suits the random examples, so those are selected apart.
  const suspects = rest.filter((example) => !isRandom(example));
  setSelection(view.selected.size ? [] : suspects.length ? suspects : rest);
}

/**
 * Gives each example the entry that `entryOf` returns, and moves on unless it `stays`.
 * Under the mouse nothing scrolls or turns, so that the next click lands where it was aimed.
 */
function commit(examples, entryOf, { stays = false, isClick = false } = {}) {
  store.read();
  store.decide(examples.map(entryOf));
  const [first] = examples;
  const hint = stays && store.get(first.id) ? ". L changes another, and K moves on." : "";
  notify(examples.length === 1 ? `Example ${first.id}: ${decisionText(first, store.get(first.id)) || "undecided"}${hint}` : `Changed ${counted(examples.length, "example")}.`);
  const [changed, start] = [new Set(examples), pageStart()];
  const last = view.listed.findLastIndex((example) => changed.has(example));
  const isPinned = isClick && examples.length === 1 && !byId("enlarged").open;
  view.cursor = stays || (isPinned && last + 1 === start + PAGE_SIZE) ? last : last + 1;
  if (!currentExample() && examples.length === 1) notify(`${byId("notice").textContent}. This queue is finished.`);
  setSelection(pageStart() === start ? [...view.selected].filter((example) => !changed.has(example)) : [], { scrolls: !isPinned });
}

/** The selection, or else the current example. One that is scrolled away is shown, not decided. */
function examplesInView() {
  if (view.selected.size) return [...view.selected];
  if (!currentExample()) return notify("This queue is finished. The left arrow goes back."), [];
  const { top, bottom } = currentCard().getBoundingClientRect();
  if (byId("enlarged").open || (top < innerHeight && bottom > byId("bar").getBoundingClientRect().bottom)) return [currentExample()];
  notify("Nothing was decided, as the current example was out of view. Here it is.");
  focusCurrent();
  return [];
}

function decide(action, examples = examplesInView(), isClick = false) {
  if (!examples.length) return;
  const suggested = examples.filter((example) => example.suggestion.length && !hidesOpinion(example));
  if (action === "relabel" && suggested.length) {
    commit(suggested, (example) => withCorrections(example, example.suggestion), { isClick });
  } else if (action === "relabel" || action === "pick") {
    if (content.labelKind) openPicker(examples);
  } else {
    const entryOf = {
      keep: kept,
      drop: (example) => entryFor(example, "drop"),
      clear: (example) => entryFor(example, ""),
      mine: (example) => entryFor(example, store.get(example.id)?.decision ?? "", store.get(example.id)?.corrections),
      rival: (example) => entryFor(example, rivalOf(example).decision, rivalOf(example).corrections),
    };
    commit(examples, entryOf[action], { stays: action === "clear", isClick });
  }
}

function relabelAs(label) {
  const examples = examplesInView();
  if (examples.length) commit(examples, (example) => withCorrections(example, [[WHOLE, label]]));
}

function undo() {
  const hadStep = store.history.length > 0;
  const ids = store.undo();
  const place = view.listed.findIndex((example) => example.id === ids[0]);
  if (place >= 0) view.cursor = place;
  notify(ids.length ? `Took back ${counted(ids.length, "decision")}.` : hadStep ? "Another tab has decided that since." : "There is nothing to undo.");
  setSelection([]);
}

function save() {
  saveDecisions();
  drawTally();
}

function enlarge() {
  if (!currentExample() || byId("enlarged").open) return;
  byId("enlarged").showModal();
  setSelection([]);
  byId("enlarged-body").focus();
}

// Controls and keys

const KEYS = {
  k: () => decide("keep"),
  r: () => decide("relabel"),
  l: () => decide("pick"),
  d: () => decide("drop"),
  c: () => decide("clear"),
  u: undo,
  s: save,
  x: (event) => currentExample() && select(view.cursor, event.shiftKey),
  a: selectTheRest,
  n: () => turnPage(1),
  p: () => turnPage(-1),
  "/": () => byId("search").focus(),
  arrowleft: () => moveTo(view.cursor - 1),
  arrowright: () => moveTo(view.cursor + 1),
};

// Elsewhere on the page, these keys scroll or press a button.
const KEYS_ON_A_CARD = {
  arrowup: () => moveByRow(-1),
  arrowdown: () => moveByRow(1),
  enter: enlarge,
  " ": KEYS.x,
  escape: () => setSelection([]),
};

function onKey(event) {
  const key = event.key.toLowerCase();
  if (byId("picker").open || byId("plot").open || event.altKey) return;
  let action;
  if (event.ctrlKey || event.metaKey) action = { s: save, z: !event.target.matches("#search") && undo }[key];
  else if (event.target.matches("#search")) action = ["enter", "arrowdown"].includes(key) && (() => focusCurrent());
  else action = KEYS[key] ?? (event.target.matches(".card, #end") && KEYS_ON_A_CARD[key]);
  if (!action) return;
  event.preventDefault();
  // A key that is held down must not decide about examples that nobody has seen.
  if (!event.repeat || key.startsWith("arrow")) action(event);
}

/** The second click of a double click would land on whatever the first has brought there. */
function ignoreSecondClick(event) {
  if (event.detail < 2 || event.target.closest("#undo, .pager, #filters, #picker-text")) return;
  event.preventDefault();
  event.stopPropagation();
}

function offerClassKeys() {
  if (!hasClasses || content.hasSeveral || content.names.length > 10) return;
  // If the names are digits, as with 1 to 5 stars, the key is the name.
  const areDigits = content.names.every((name) => /^0?\d$/.test(name));
  content.names.forEach((name, number) => {
    const key = areDigits ? name.at(-1) : String(number);
    KEYS[key] = () => relabelAs(number);
    byId("class-keys").append(element("span", {}, element("kbd", {}, key), ` ${name}`));
  });
}

function start() {
  store.open(content.decisions, releasedDecisions());
  byId("cards").classList.toggle("wide", content.examples.some(({ preview }) => Object.keys(preview).some((part) => part !== "images")));
  for (const hint of document.querySelectorAll("[data-needs-labels]")) hint.hidden = !content.labelKind;
  setOptions(byId("sort"), [["", "rank"], ...content.scoreNames.map((name, n) => [n, `highest ${name}`])]);
  byId("meanings").append(...content.scoreNames.flatMap((name, n) => (content.scoreMeanings[n] ? pairView(name, content.scoreMeanings[n]) : [])));
  offerClassKeys();

  byId("filters").oninput = ({ target }) => {
    applyFilters();
    if (target.id !== "search") focusCurrent({ scrolls: false });
  };
  byId("filters").onsubmit = (event) => event.preventDefault();
  byId("previous").onclick = () => turnPage(-1);
  byId("next").onclick = () => turnPage(1);
  byId("undo").onclick = undo;
  byId("save").onclick = save;
  byId("load").onclick = () => byId("file").click();
  byId("file").onchange = async ({ target }) => {
    if (target.files.length) await loadDecisions(target.files[0]);
    target.value = ""; // So that the same file can be chosen again.
    setSelection([], { scrolls: false });
  };
  byId("enlarged").onclose = () => focusCurrent();
  byId("picker").onclose = () => focusCurrent({ scrolls: false });
  for (const figure of document.querySelectorAll("figure button")) {
    figure.onclick = () => (byId("plot-body").replaceChildren(figure.firstChild.cloneNode()), byId("plot").showModal());
  }
  document.addEventListener("keydown", onKey);
  document.addEventListener("click", ignoreSecondClick, true);
  window.addEventListener("beforeunload", (event) => store.unsaved().length && event.preventDefault());
  // Another tab on the same data has decided something.
  window.addEventListener("storage", ({ key }) => {
    if (key !== store.key) return;
    const hadFocus = document.activeElement === currentCard();
    // Two tabs may have written at the same moment.
    if (store.read()) store.transact(() => {});
    draw();
    if (hadFocus) focusCurrent({ scrolls: false });
  });
  openQueue(view.queue);
  focusCurrent({ scrolls: view.cursor > 0 });
}
