// What every part of the page uses. The parts are joined into one script; see report.py.

const byId = (id) => document.getElementById(id);
const content = JSON.parse(byId("content").textContent);

/** Makes an element. Strings become text nodes, so that users' text is never read as HTML. */
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

const button = (text, onclick, properties = {}) =>
  element("button", { type: "button", onclick, ...properties }, text);

const bold = (text) => element("b", {}, text);

/** Fills a <select> from pairs of a value and its text. */
function setOptions(select, pairs) {
  select.replaceChildren(...pairs.map(([value, text]) => new Option(text, value)));
}

/** The items by what `describe` says of each. */
function grouped(items, describe) {
  const groups = new Map();
  for (const item of items) groups.get(describe(item))?.push(item) ?? groups.set(describe(item), [item]);
  return groups;
}

const clamped = (number, highest) => Math.max(0, Math.min(number, highest));
const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** Rounds for reading, to four digits, but never within the whole part. */
function rounded(number) {
  if (number === null) return "none";
  return String(Math.abs(number) >= 1000 ? Math.round(number) : Number(number.toPrecision(4)));
}

function notify(text, isError = false) {
  Object.assign(byId("notice"), { textContent: text, className: isError ? "error" : "" });
}
