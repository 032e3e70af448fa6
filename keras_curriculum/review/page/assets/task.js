// How a task words and draws an example. As it stands, it suits class-like labels, and tasks with
// only keep and drop. A task's own page.js replaces members with `Object.assign(task, {...})`.
//
// A correction is a pair [position, label]. The position is WHOLE where an example has one label.

const WHOLE = -1;
const nameOf = (number) => (number < 0 ? "nothing" : (content.names[number] ?? String(number)));
const hasClasses = content.labelKind === "name";

/** So that "top up" finds top_up. */
const searchable = (text) => text.toLowerCase().replace(/[\s_-]+/g, " ").trim();

/** The numbers of the names that contain `query`: an exact match first, then those it begins. */
function matchingNames(query) {
  const wanted = searchable(query);
  const closeness = (name) => (name === query ? 0 : searchable(name) === wanted ? 1 : searchable(name).startsWith(wanted) ? 2 : 3);
  return [...content.names.keys()]
    .filter((number) => searchable(content.names[number]).includes(wanted))
    .sort((a, b) => closeness(content.names[a]) - closeness(content.names[b]));
}

const task = {
  /** The input. `isCard` is false for an example that only stands beside another. */
  preview: (example, { isBlind, isCard }) => previewView(example.preview),
  /** The label as the run trained on it, and the model's opinion. Each is a list of nodes. */
  given: (example, isBlind) => (hasClasses ? ["labelled ", bold(nameOf(example.given))] : []),
  suggestion: (example) => ["looks like ", bold(example.suggestion.map(([, label]) => nameOf(label)).join(", "))],
  correction: ([position, label], example) => nameOf(label),
  /** The label at a position as the run trained on it, if the page knows it. */
  labelAt: (example, position) => example.labels?.[position] ?? (position === example.position ? example.given : undefined),
  /** The class or tag by which it is filtered, and those whose trusted examples stand beside it. */
  group: (example) => (hasClasses ? nameOf(example.given) : ""),
  comparedWith: (example) => (hasClasses ? [example.given, ...example.suggestion.map(([, label]) => label)] : []),
  /** The positions that the picker offers, as pairs of a number and a caption. */
  positions: (example) => [],
  placeholder: "type to search",
  /** What the picker offers for the typed text: pairs of a caption and a correction, or why none. */
  choices: (query, position, example) => matchingNames(query).map((number) => [nameOf(number), [position, number]]),
};
