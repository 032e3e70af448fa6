// Targets that are numbers.

const outputName = (position) => content.positionNames[position] ?? `output ${position}`;
const outputPrefix = (position) => (position === WHOLE ? "" : `${outputName(position)}: `);
const outputsOf = (example) => Array.from({ length: example.labels?.length ?? content.numPositions }, (_, n) => n);

/** What a typed number may mean. 250,000 has two readings. */
function readingsOf(query) {
  const text = asDigits(query).replaceAll(/\s/g, "");
  const inThousands = /^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$/.test(text) ? Number(text.replaceAll(",", "")) : NaN;
  return [...new Set([inThousands, asNumber(text)])].filter(Number.isFinite);
}

Object.assign(task, {
  given(example, isBlind) {
    if (!content.hasSeveral || !example.labels) return [`${outputPrefix(example.position)}target `, bold(String(example.given))];
    const line = (label, n) => element(n === example.position && !isBlind ? "mark" : "div", {}, outputPrefix(n), bold(String(label)));
    return example.labels.map((label, n) => element("div", {}, line(label, n)));
  },
  suggestion: (example) => example.suggestion.flatMap(([position, label]) => [`${outputPrefix(position)}predicted `, bold(String(label))]),
  correction: ([position, label]) => outputPrefix(position) + label,
  group: (example) => (content.hasSeveral ? outputName(example.position) : ""),
  positions: (example) => (content.hasSeveral ? outputsOf(example).map((n) => [n, outputName(n)]) : []),
  placeholder: "a number",
  choices(query, position, example) {
    const numbers = readingsOf(query);
    const allowed = numbers.filter((number) => !example?.isWhole || Number.isInteger(number));
    if (!allowed.length) return numbers.length ? "The targets are whole numbers." : "Type a number, such as -1.25.";
    return allowed.map((number) => [`Set to ${number}`, [position, number]]);
  },
});
