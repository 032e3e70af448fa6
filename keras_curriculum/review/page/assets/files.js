// Writing decisions.csv, and reading it back. decisions/ reads the same format in Python.

const FORMULA = new RegExp(content.formulaPattern);
const isNumber = (text) => /^-?\d+(\.\d+)?(e[-+]?\d+)?$/i.test(text);

/** An apostrophe keeps a spreadsheet from running text as a formula. */
const guarded = (text) => (FORMULA.test(text) && !isNumber(text) ? `'${text}` : text);
const unguarded = (text) => (text.startsWith("'") && FORMULA.test(text) ? text.slice(1) : text);
const quoted = (text) => (/[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);

const namesPositions = content.task === "multi_label";
const namesLabels = content.task === "classes" || content.task === "sequences";

function decisionsAsCsv(decisions) {
  const spell = (number, isName) => (isName ? content.spellings[number] : String(number));
  const lines = [["id", "decision", "label", "position", "meaning", "fingerprint"]];
  for (const [id, { decision, corrections }] of decisions) {
    if (!corrections) lines.push([id, decision, "", "", "", content.fingerprint]);
    for (const [position, label] of corrections ?? []) {
      const place = position < 0 ? "" : spell(position, namesPositions);
      const meaning = task.correction([position, label], examplesById.get(id) ?? {});
      lines.push([id, decision, spell(label, namesLabels), place, meaning, content.fingerprint]);
    }
  }
  // Excel takes a file for UTF-8 only if it has the byte order mark.
  return "\ufeff" + lines.map((cells) => cells.map(guarded).map(quoted).join(",") + "\r\n").join("");
}

function splitCsv(text, separator) {
  const cell = new RegExp(`(?:"((?:[^"]|"")*)"|([^${separator}\\r\\n]*))(${separator}|\\r\\n?|\\n|$)`, "gy");
  const rows = [[]];
  for (const [, inQuotes, plain, end] of text.matchAll(cell)) {
    rows.at(-1).push(inQuotes?.replaceAll('""', '"') ?? plain);
    if (end !== separator) rows.push([]);
  }
  return rows;
}

/** The rows under the header, each with its cells by column and its number in a spreadsheet. */
function readTable(text) {
  for (const separator of [",", ";", "\t"]) {
    const rows = splitCsv(text, separator);
    const tidy = (cells) => cells.map((cell) => cell.trim().toLowerCase());
    const start = rows.findIndex((cells) => ["id", "decision"].every((name) => tidy(cells).includes(name)));
    if (start < 0) continue;
    const header = tidy(rows[start]);
    return rows.slice(start + 1).map((cells, n) => ({
      number: start + n + 2,
      cell: (name) => unguarded(cells[header.indexOf(name)] ?? ""),
    }));
  }
  throw new Error("It has no columns named id and decision.");
}

function readName(text) {
  const spellings = [content.spellings, content.names];
  const exact = spellings.map((names) => names.indexOf(text));
  const anyCase = content.names.findIndex((name) => name.trim().toLowerCase() === text.toLowerCase());
  const byNumber = /^#?\d+$/.test(text) ? Number(text.replace("#", "")) : -1;
  return [...exact, anyCase, byNumber].find((number) => number >= 0 && number < content.names.length);
}

function readCorrection(row) {
  const [label, position] = [row.cell("label").trim(), row.cell("position").trim()];
  const readNumber = (text) => (isNumber(text) ? Number(text) : undefined);
  const correction = [
    position === "" ? -1 : (namesPositions ? readName : readNumber)(position),
    (namesLabels ? readName : readNumber)(label),
  ];
  if (correction[0] === undefined) throw new Error(`Row ${row.number} has the unknown position “${position}”.`);
  if (correction[1] === undefined) throw new Error(`Row ${row.number} has the unknown label “${label}”.`);
  return correction;
}

function decisionsFromCsv(text) {
  const decisions = new Map();
  for (const row of readTable(text)) {
    const [id, decision] = [row.cell("id"), row.cell("decision").trim().toLowerCase()];
    if (!decision && !row.cell("label").trim()) continue;
    if (!["keep", "relabel", "drop"].includes(decision)) {
      throw new Error(`Row ${row.number} has the decision “${decision}”. Use keep, relabel or drop.`);
    }
    const fingerprint = row.cell("fingerprint").trim().toLowerCase();
    const isOtherData = fingerprint && content.fingerprint && fingerprint !== content.fingerprint;
    // Examples with names of their own keep them when the data changes; row numbers do not.
    if (isOtherData && (content.idsAreRowNumbers || !examplesById.has(id))) {
      throw new Error(`Row ${row.number} is about other data. If the examples do correspond, delete the fingerprint column.`);
    }
    const isRowNumber = /^(0|[1-9]\d*)$/.test(id) && Number(id) < content.numIds;
    if (content.idsAreRowNumbers && !isRowNumber) throw new Error(`Row ${row.number} has the unknown id “${id}”.`);
    const earlier = decisions.get(id);
    const correction = decision === "relabel" && readCorrection(row);
    const contradicts = ([position, label]) => position === correction[0] && label !== correction[1];
    if (earlier && (earlier.decision !== decision || earlier.corrections?.some(contradicts))) {
      throw new Error(`Row ${row.number} contradicts an earlier row about ${id}.`);
    }
    decisions.set(id, correction ? corrected(earlier, correction) : { decision });
  }
  return decisions;
}

function saveDecisions() {
  const href = URL.createObjectURL(new Blob([decisionsAsCsv(store.current)], { type: "text/csv" }));
  element("a", { href, download: "decisions.csv" }).click();
  store.markSaved(store.current);
  notify(`Saved ${counted(store.current.size, "decision")} to your downloads. The browser may have numbered the file.`);
}

/** Adds a file's decisions to the page's, as one step that can be undone. */
async function loadDecisions(file) {
  try {
    const loaded = [...decisionsFromCsv(await file.text())];
    const replaced = loaded.filter(([id, new_]) => store.get(id) && !sameDecision(store.get(id), new_)).length;
    const elsewhere = loaded.filter(([id]) => !examplesById.has(id)).length;
    store.apply(loaded);
    store.markSaved([...store.saved, ...loaded]);
    notify(
      `Loaded ${counted(loaded.length, "decision")}.` +
        (replaced ? ` They replaced ${count(replaced)} of yours; Undo brings those back.` : "") +
        (elsewhere ? ` ${count(elsewhere)} are about examples that this page does not show; they will be saved too.` : ""),
    );
  } catch (error) {
    notify(`Nothing was loaded from ${file.name}. ${error.message}`, true);
  }
}
