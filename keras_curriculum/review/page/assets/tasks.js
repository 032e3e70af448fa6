// How each task words a label, a mistake and a correction.
//
// A correction is a pair [position, label]. The position is -1 where an example has one label.

const nameOf = (number) => (number < 0 ? "nothing" : (content.names[number] ?? String(number)));
const bold = (text) => element("b", {}, text);

/** The numbers of the names that contain `query`, an exact match first, then those it begins. */
function matchingNames(query) {
  const wanted = query.trim().toLowerCase();
  const closeness = (name) => (name === wanted ? 0 : name.startsWith(wanted) ? 1 : 2);
  return content.names
    .map((name, number) => ({ number, name: name.toLowerCase() }))
    .filter(({ name }) => name.includes(wanted))
    .sort((a, b) => closeness(a.name) - closeness(b.name))
    .map(({ number }) => number);
}

const classes = {
  hasLabels: true,
  given: (example) => ["labelled ", bold(nameOf(example.given))],
  suggestion: (example) => ["looks like ", bold(nameOf(example.suggested))],
  group: (example) => nameOf(example.given),
  mistake: (example) => `${nameOf(example.given)} → ${nameOf(example.suggested)}`,
  correction: ([, label]) => nameOf(label),
  /** What the picker offers for the text typed into it, as pairs of a caption and a correction. */
  choices: (query, position) => matchingNames(query).map((n) => [nameOf(n), [position, n]]),
};

const tokenAt = (example, position) => example.tokens?.[position] || `position ${position}`;

const sequences = {
  ...classes,
  given: (example) => [`“${tokenAt(example, example.position)}” is tagged `, bold(nameOf(example.given))],
  correction: ([position, label], example) => `${tokenAt(example, position)}: ${nameOf(label)}`,
};

const tagMistake = (example) => `${example.given ? "surplus" : "missing"} ${nameOf(example.position)}`;

const multiLabel = {
  hasLabels: true,
  given: (example) =>
    example.tags
      ? ["tagged ", bold(example.tags.map(nameOf).join(", ") || "nothing")]
      : [example.given ? "tagged " : "not tagged ", bold(nameOf(example.position))],
  suggestion: (example) => [bold(nameOf(example.position)), example.given ? " looks surplus" : " looks missing"],
  group: (example) => nameOf(example.position),
  mistake: tagMistake,
  correction: ([position, label]) => `${label ? "add" : "remove"} ${nameOf(position)}`,
  choices: (query, _, example) =>
    matchingNames(query).flatMap((tag) => {
      const labels = example?.tags ? [example.tags.includes(tag) ? 0 : 1] : [1, 0];
      return labels.map((label) => [multiLabel.correction([tag, label]), [tag, label]]);
    }),
};

const outputAt = (position) => (position < 0 || content.numPositions < 2 ? "" : `output ${position}: `);

const regression = {
  hasLabels: true,
  given: (example) => [`${outputAt(example.position)}target `, bold(rounded(example.given))],
  suggestion: (example) => ["predicted ", bold(rounded(example.suggested))],
  group: (example) => outputAt(example.position).slice(0, -2),
  mistake: (example) => (example.given > example.suggested ? "target too high" : "target too low"),
  correction: ([position, label]) => outputAt(position) + rounded(label),
  choices: (query, position) =>
    query.trim() && Number.isFinite(Number(query)) ? [[`Set to ${Number(query)}`, [position, Number(query)]]] : [],
};

const lossOnly = { hasLabels: false, given: () => [], group: () => "" };

const task = { classes, sequences, multi_label: multiLabel, regression, loss_only: lossOnly }[content.task];

const hasSuggestion = (example) => task.hasLabels && example.suggested !== null;
