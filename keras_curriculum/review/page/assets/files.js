// Saving decisions.csv, and loading a file into the store.

const examplesById = new Map(content.examples.map((example) => [example.id, example]));

// Saving

/** An apostrophe keeps a spreadsheet from running text as a formula. */
const guarded = (text) => (FORMULA.test(text) && Number.isNaN(asNumber(text)) ? `'${text}` : text);
const quoted = (text) => (/[",;|\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);

function spelled(number, kind) {
  if (number === null || number === undefined || (kind === "name" && number < 0)) return "";
  return kind === "name" ? (format.spellings[number] ?? `#${number}`) : String(number);
}

function linesOf({ id, key, given, isStray, decision, corrections, time }) {
  const fingerprint = (label) => keyText({ ...parseKey(key), spelling: format.spelling, answer: answerChecksum(decision, label), time });
  const line = (label, position, meaning) => [id, decision, label, position, meaning, spelled(given, content.labelKind), fingerprint(label), ""];
  if (!corrections.length) return [line("", "", "")];
  return corrections.map(([position, label]) => {
    const meaning = task.correction([position, label], (!isStray && examplesById.get(id)) || {});
    return line(spelled(label, content.labelKind), position === WHOLE ? "" : spelled(position, content.positionKind), meaning);
  });
}

/** A decision that was taken back is written too, if another file may still hold it. */
function decisionsAsCsv() {
  const header = ["id", "decision", "label", "position", "meaning", "given_label", "fingerprint", format.legend];
  const lines = [header, ...store.all().filter((entry) => entry.decision || entry.saved !== undefined).flatMap(linesOf)];
  // Excel takes a file for UTF-8 only if it has the byte order mark.
  return "\ufeff" + lines.map((cells) => cells.map(guarded).map(quoted).join(",") + "\r\n").join("");
}

function saveDecisions() {
  store.transact(() => {
    const href = URL.createObjectURL(new Blob([decisionsAsCsv()], { type: "text/csv" }));
    element("a", { href, download: "decisions.csv" }).click();
    store.markSaved(store.unsaved());
  });
  const total = counted(store.all().filter((entry) => entry.decision).length, "decision");
  notify(`Look for ${total} in your downloads; the browser may have numbered the file. They stay on this page too.`);
}

// Loading

const idChecksums = new Set(format.idChecksums.match(/.{8}/g));
const marksOf = (key) => `${key.input}-${key.target}`;
const keysById = new Map([...content.decisions.filter((entry) => !entry.isStray), ...content.examples].map(({ id, key }) => [id, key]));
const keyOf = (id) => keysById.get(id) ?? keyText({ ...parseKey(""), ...format.origin, id: idChecksum(id) });

/** The id as this data spells it, if it has it. */
function knownId(text) {
  const digits = format.hasWholeNumbers && matching("whole", text.trim())?.[1];
  if (format.numRows) return digits && Number(digits) >= 0 && Number(digits) < format.numRows ? String(Number(digits)) : undefined;
  const spellings = digits ? [String(BigInt(digits))] : [text, composed(text), text.trim().normalize("NFD"), `${text.trim()} 00:00:00`];
  return spellings.find((id) => keysById.has(id) || idChecksums.has(idChecksum(id)));
}

/** The example that a row is about. The page has only some, so placing.py can find more. */
function exampleIn(row, byMarks) {
  const [key, id] = [row.key, knownId(row.id)];
  const isSameData = key.data === format.origin.data;
  if (isSameData && key.ids === format.origin.ids) {
    if (id !== undefined && key.id !== idChecksum(id)) row.fail("has the fingerprint of another example.");
    if (key.id === idChecksum(id ?? row.id)) return id ?? row.id;
  }
  if (key.input) {
    const alike = byMarks.get(marksOf(key)) ?? [];
    const namesake = alike.find((other) => idChecksum(other) === key.id);
    if (namesake !== undefined && (!format.hasWholeNumbers || (isSameData && key.ids === format.origin.ids))) return namesake;
    return key.twins === "0" && alike.length === 1 && parseKey(keyOf(alike[0])).twins === "0" ? alike[0] : undefined;
  }
  const isByName = !format.hasWholeNumbers && id !== undefined;
  if (key.data && !(isSameData && !key.ids)) return isByName ? id : key.ids ? undefined : row.fail("is about other data.");
  return id ?? row.fail(`has the unknown id “${row.id}”. A spreadsheet may have changed it.`);
}

function decisionsFromCsv(text, fileTime) {
  const rows = readRows(text).filter((row) => (row.decision + row.label).trim() || matching("dated", row.fingerprint)).map(readMeaning);
  const keys = new Map(rows.filter((row) => row.key.ids).map((row) => [row.id, undated(row.key)]));
  const byMarks = grouped(keysById.keys(), (id) => marksOf(parseKey(keysById.get(id))));
  for (const row of rows) {
    if (!row.key.data) row.key = keys.get(row.id) ?? row.key;
    const id = exampleIn(row, byMarks);
    const example = examplesById.get(id);
    const given = example ? entryFor(example).given : row.given;
    const isProven = row.key.target || (row.key.data === format.origin.data && (row.key.ids || format.numRows));
    const isGiven = (label) => Math.abs(label - given) <= 1e-5 * Math.abs(given);
    if (!isProven && row.given !== null && given !== null && !isGiven(row.given) && !isGiven(row.newLabel)) row.fail("is about other data: its given_label is not this example's.");
    row.about = id === undefined ? { id: row.id, key: keyText(undated(row.key)), given, isStray: true } : { id, key: keyOf(id), given };
  }
  return [...grouped(rows, (row) => nameIn(row.about)).values()].map((own) => ({ ...own[0].about, ...combined(own, fileTime) }));
}

async function loadDecisions(file) {
  try {
    const loaded = decisionsFromCsv(new TextDecoder().decode(await file.arrayBuffer()), file.lastModified);
    const strays = loaded.filter((entry) => entry.isStray).length;
    if (strays && strays === loaded.length) throw new Error("It is about other data. If this is that data, changed, write the report with the file as decisions.");
    const rivals = store.load(loaded).filter(({ after }) => after.rival).length;
    notify(
      `Loaded ${counted(loaded.filter((entry) => entry.decision).length, "decision")}.` +
        (rivals ? ` ${count(rivals)} differ from yours, and the newer ones hold; see Disagreements.` : "") +
        (strays ? ` ${count(strays)} were made on an earlier form of the data. They are saved with the rest, and the next report places them.` : ""),
    );
  } catch (error) {
    notify(`Nothing was loaded from ${file.name}. ${error.message}`, true);
  }
}

/** What pages of release 0.2 have stored. It has no times, but unsaved work is newer than any file. */
function releasedDecisions() {
  const { current = [], saved = [] } = store.stored(store.releasedKey) ?? {};
  const inFile = new Map(saved.map(([id, made]) => [id, JSON.stringify(made)]));
  return current.map(([id, made]) => ({
    id,
    key: keyOf(id),
    given: examplesById.has(id) ? entryFor(examplesById.get(id)).given : null,
    decision: made.decision,
    corrections: (made.corrections ?? []).map(([position, label]) => [content.hasSeveral ? position : WHOLE, label]),
    time: inFile.get(id) === JSON.stringify(made) ? 1 : Date.now(),
    isDated: false,
  }));
}
