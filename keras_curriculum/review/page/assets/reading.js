// Reads a decisions file as decisions/ does in Python, and with its patterns.
// tests/review/vectors.py holds both to one result.

const format = content.file;
const matching = (name, text, flags) => new RegExp(`^(?:${format.patterns[name]})$`, flags).exec(text);
const FORMULA = new RegExp(format.patterns.formula);
const unguarded = (text) => (text.startsWith("'") && FORMULA.test(text) ? text.slice(1) : text);

// Cells

const composed = (text) => text.trim().normalize("NFC");
const asDigits = (text) => text.trim().replace("−", "-").replace(/^true$/i, "1").replace(/^false$/i, "0");
const asNumber = (text) => (matching("decimal", asDigits(text)) ? Number(asDigits(text).replace(",", ".")) : NaN);
const wholeNumber = (text) => Number(matching("whole", text.trim())?.[1]);

function readNumber(row, text) {
  const thousands = matching("thousands", asDigits(text));
  if (thousands && (thousands[1] === ",") !== row.hasDecimalComma) row.fail(`has “${text}”, which may have a thousands separator.`);
  return Number.isFinite(asNumber(text)) ? asNumber(text) : row.fail(`has the label “${text}”, but a plain number is needed.`);
}

function namedBy(text, names, areWritten) {
  const tests = [
    (name) => name === text,
    (name) => composed(name).toLowerCase() === composed(text).toLowerCase(),
    (name) => areWritten && asNumber(name) === asNumber(text),
  ];
  for (const test of tests) {
    const numbers = [...names.keys()].filter((number) => test(names[number]));
    if (numbers.length) return numbers;
  }
  return [];
}

function findName(row, text, names, areWritten) {
  const isMarked = text.trim().startsWith("#");
  const number = wholeNumber(isMarked ? text.trim().slice(1) : text);
  const isValid = number >= 0 && (!content.countsNames || number < Math.max(names.length, content.names.length));
  const named = isMarked && isValid && areWritten ? [] : namedBy(text, names, areWritten);
  if (named.length === 1) return named[0];
  if (named.length) row.fail(`has “${text}”, a name shared by several classes.`);
  if (!isValid) row.fail(`has the unknown class or tag “${text}”.`);
  const isAmbiguous = names.some((name, place) => ![NaN, place].includes(wholeNumber(name)));
  return isAmbiguous && !isMarked ? row.fail(`has “${text}”, which could be a name or a number.`) : number;
}

/** A name means the class that has it now, even if the classes were numbered anew. */
function readName(row, text) {
  const own = content.hasNames ? content.names : [];
  if (!row.legend && !row.key.spelling) return findName(row, text, own, false);
  if (!row.legend && !own.length && !text.startsWith("#")) row.fail("names its class by a number. Write the report with class_names.");
  const written = row.legend?.names ?? own;
  const isNew = !namedBy(text, written, true).length && Number.isNaN(asNumber(text.replace(/^#/, ""))) && namedBy(text, own).length;
  if (isNew) return findName(row, text, own, false);
  const number = findName(row, text, written, true);
  if (number >= written.length || !own.length || JSON.stringify(own) === JSON.stringify(written)) return number;
  const now = namedBy(written[number], own);
  if (now.length === 1) return now[0];
  const areRenamed = own.length === written.length && !own.some((name) => written.includes(name));
  return areRenamed ? number : row.fail(`has the class “${written[number]}”, which this page lacks.`);
}

function readLabel(row, text) {
  const label = content.labelKind === "name" ? readName(row, text) : readNumber(row, text);
  return content.labelKind === "yes_no" && label !== 0 && label !== 1 ? row.fail(`has the label “${text}”. 1 adds the tag, and 0 removes it.`) : label;
}

function readPosition(row) {
  const number = wholeNumber(row.position);
  if (!row.position.trim() || number === WHOLE) return WHOLE;
  if (content.labelKind && !content.positionKind) row.fail("has a position, but each example has just one label.");
  if (content.positionKind === "name") return readName(row, row.position);
  if (!(number >= 0 && number < 2 ** 31)) row.fail(`has the position “${row.position}”, but a number from 0 is needed.`);
  return content.hasSeveral ? number : WHOLE;
}

// Keys

const KEY_FIELDS = ["data", "ids", "layout", "id", "input", "target", "twin", "twins", "spelling", "answer", "time"];

/** Null if the cell is damaged. One that is not ours at all says nothing. */
function parseKey(cell) {
  const text = cell.trim().toLowerCase();
  const match = matching("key", text) ?? (text.startsWith("data-") ? null : []);
  return match && Object.fromEntries(KEY_FIELDS.map((name, n) => [name, match[n + 1] ?? (name.startsWith("twin") ? "0" : "")]));
}

const keyText = (key) => ["data", ...KEY_FIELDS.map((name) => key[name])].join("-");

function idChecksum(id) {
  let sum = -1;
  for (const byte of new TextEncoder().encode(id)) {
    sum ^= byte;
    for (let bit = 0; bit < 8; bit++) sum = (sum >>> 1) ^ (sum & 1 ? 0xedb88320 : 0);
  }
  return (~sum >>> 0).toString(16).padStart(8, "0");
}

const undated = (key) => ({ ...key, answer: "", time: "" });

function answerChecksum(word, label) {
  const text = Math.abs(asNumber(label)) < 1e12 ? Math.floor(1000 * asNumber(label) + 0.5) : composed(label);
  return idChecksum(`${word.trim()} ${text}`.toLowerCase()).slice(0, 4);
}

// Rows

const tidy = (cells) => cells.map((cell) => cell.replace(/^\ufeff/, "").trim().toLowerCase().replaceAll(" ", "_"));
const isHeader = (cells) => ["id", "decision"].every((name) => tidy(cells).includes(name));

function splitCsv(text, separator, firstNumber) {
  const cell = new RegExp(`(?:"([^"]*(?:""[^"]*)*)"|(?!")([^${separator}\\r\\n]*))([${separator}]|\\r\\n?|\\n|$)`, "gy");
  const rows = [[]];
  for (const [, inQuotes, plain, end] of text.matchAll(cell)) {
    rows.at(-1).push(inQuotes?.replaceAll('""', '"') ?? plain);
    if (!end) return rows;
    if (end !== separator) rows.push([]);
  }
  throw new Error(`Row ${firstNumber + rows.length - 1} is not valid CSV. Look for a stray quote.`);
}

function readHeader(cells) {
  const names = tidy(cells);
  const repeated = format.columns.find((name) => names.indexOf(name) !== names.lastIndexOf(name));
  if (repeated) throw new Error(`It has several columns named ${repeated}.`);
  const legends = cells.map((cell) => matching("legend", cell.trim(), "i")).filter(Boolean);
  if (new Set(legends.map(([text]) => text)).size > 1) throw new Error("It joins files with other class names. Load them one by one.");
  return { names, legend: legends[0] && { task: legends[0][1].toLowerCase(), names: JSON.parse(legends[0][2]).map(String) } };
}

/** The rows under the header, each with its cells by column. A title may stand above it. */
function readRows(text) {
  const lines = text.split(/(?<=\n|\r(?!\n))/);
  const separatorOf = (line) => [...",;\t|"].find((separator) => isHeader(line.replaceAll('"', "").split(separator)));
  const start = lines.findIndex(separatorOf);
  if (start < 0) throw new Error("It has no header with the columns id and decision. Save it as “CSV UTF-8”.");
  const separator = separatorOf(lines[start]);
  let header;
  return splitCsv(lines.slice(start).join(""), separator, start + 1).flatMap((cells, n) => {
    if (!header || isHeader(cells.slice(0, format.columns.length)) || String(tidy(cells)) === String(header.names)) {
      header = readHeader(cells); // Files that were joined repeat it.
      return [];
    }
    const fail = (problem) => {
      throw new Error(`Row ${start + n + 1} ${problem}`);
    };
    if (cells.slice(header.names.length).some((cell) => cell.trim())) fail(`has ${cells.length} cells, but the header has ${header.names.length}.`);
    const own = format.columns.map((name) => [name, unguarded(cells[header.names.indexOf(name)] ?? "")]);
    return [{ ...Object.fromEntries(own), number: start + n + 1, legend: header.legend, hasDecimalComma: separator === ";", fail }];
  });
}

/** Adds `key`, `word`, `at`, `newLabel` and `given` to a row. */
function readMeaning(row) {
  row.key = parseKey(row.fingerprint) ?? row.fail("has a damaged fingerprint.");
  if (row.key.answer && row.key.answer !== answerChecksum(row.decision, row.label)) row.key = undated(row.key);
  row.word = row.decision.trim().toLowerCase();
  if (!row.word && row.label.trim()) row.fail("has a label but no decision.");
  if (!["keep", "relabel", "drop", ""].includes(row.word)) row.fail(`has the decision “${row.decision}”. Write keep, relabel or drop.`);
  row.at = ["keep", "relabel"].includes(row.word) ? readPosition(row) : WHOLE;
  if (row.word === "relabel") {
    if (!content.labelKind || (row.legend && row.legend.task !== content.task)) row.fail("corrects a label that this task does not have.");
    if (!row.label.trim()) row.fail("says relabel, but has no label.");
    if (content.hasSeveral && row.at === WHOLE) row.fail("says relabel, but has no position.");
    row.newLabel = readLabel(row, row.label);
  }
  try {
    row.given = content.hasSeveral || !row.given_label.trim() ? null : readLabel(row, row.given_label);
  } catch {
    row.given = null; // It only serves as a check.
  }
  if (row.given === row.newLabel && !row.key.target) row.given = null; // A table of a corrected run gives the new label.
  return row;
}

/** One example's rows: the newest, and those that were typed in. */
function combined(rows, fileTime) {
  const newest = Math.max(...rows.map((row) => Number(row.key.time)));
  const current = rows.filter((row) => row.word && [0, newest].includes(Number(row.key.time)));
  const at = new Map();
  for (const row of current) {
    for (const [position, other] of at) {
      const overlaps = row.at === position || row.at === WHOLE || position === WHOLE;
      if (overlaps && (row.word !== other.word || row.newLabel !== other.newLabel)) row.fail(`contradicts row ${other.number}.`);
    }
    at.set(row.at, row);
  }
  const changes = [...at.values()].filter((row) => row.word === "relabel" && row.newLabel !== row.given);
  const corrections = changes.map((row) => [row.at, row.newLabel]).sort((a, b) => a[0] - b[0]);
  const decision = corrections.length ? "relabel" : (current[0]?.word.replace("relabel", "keep") ?? "");
  const isDated = rows.every((row) => Number(row.key.time));
  return { decision, corrections, time: isDated ? newest : fileTime, isDated };
}
