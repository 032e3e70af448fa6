// The decisions: how they merge, their undo history, and their copy in the browser's storage.
//
// An entry is {id, key, given, decision, corrections, time}; decisions/keys.py explains the key.
// `decision` is "keep", "relabel", "drop", or "" if it was taken back. `corrections` are changes to
// the user's data, also where this run has trained on them. The store adds:
//   seen     the versions that it has met, so that an old file changes nothing a second time
//   saved    the version that a file is known to hold
//   rival    a version from elsewhere that disagrees, until the reviewer settles it
//   changed  when this browser last touched the entry, by which tabs merge

const versionOf = (entry) => (entry?.decision ? `${entry.decision} ${entry.corrections}` : "");
const stampOf = (entry) => `${versionOf(entry)}@${entry.isDated === false ? "" : entry.time}`;

/** A stray is about an example that this page cannot place. It is only carried on. */
const nameIn = (entry) => (entry.isStray ? `\n${entry.key}\n${entry.id}` : entry.id);

class DecisionStore {
  constructor(key) {
    this.key = `keras-curriculum-2:${key}`;
    this.releasedKey = `keras-curriculum:${key}`;
    this.entries = new Map();
    this.history = [];
    this.isStored = true;
  }

  /** The entry, if the example has a decision. */
  get(id) {
    const entry = this.entries.get(id);
    return entry?.decision ? entry : undefined;
  }

  all() {
    return [...this.entries.values()];
  }

  unsaved() {
    return this.all().filter((entry) => versionOf(entry) !== (entry.saved ?? ""));
  }

  /** Runs `change` on what all tabs have stored, and stores the result. */
  transact(change) {
    this.read();
    const result = change();
    try {
      localStorage.setItem(this.key, JSON.stringify(this.all()));
      this.isStored = true;
    } catch {
      this.isStored = false; // Storage is full or forbidden; the page says so.
    }
    return result;
  }

  stored(key) {
    try {
      return JSON.parse(localStorage.getItem(key));
    } catch {
      return null;
    }
  }

  /** Takes in what other tabs have stored. Returns whether this one holds anything newer. */
  read() {
    const isNewer = (one, other) => !other || (one.time - other.time || one.changed - other.changed) > 0;
    const stored = new Map((this.stored(this.key) ?? []).map((entry) => [nameIn(entry), entry]));
    for (const [name, entry] of stored) if (isNewer(entry, this.entries.get(name))) this.entries.set(name, entry);
    return this.all().some((entry) => isNewer(entry, stored.get(nameIn(entry))));
  }

  /** Returns the entry as it was and as it is. */
  update(name, fields) {
    const before = this.entries.get(name);
    const after = { seen: [], ...before, ...fields, changed: Math.max(Date.now(), 1 + (before?.changed ?? 0)) };
    this.entries.set(name, after);
    return { before, after };
  }

  /** The reviewer's own decision is newer than the one it replaces, whatever the clocks say. */
  put({ id, key, given, isStray, decision, corrections }) {
    const name = nameIn({ id, key, isStray });
    const before = this.entries.get(name);
    const time = Math.max(Date.now(), 1 + (before?.time ?? 0), 1 + (before?.rival?.time ?? 0));
    const entry = { id, key, given, isStray, decision, corrections, time };
    return this.update(name, { ...entry, rival: undefined, seen: [...(before?.seen ?? []), stampOf(entry)] });
  }

  /** Makes the reviewer's decisions, as one step that `undo` takes back. */
  decide(entries) {
    const isNews = (entry) => versionOf(entry) !== versionOf(this.get(nameIn(entry))) || this.entries.get(nameIn(entry))?.rival;
    this.transact(() => this.remember(entries.filter(isNews).map((entry) => this.put(entry))));
  }

  remember(step) {
    if (step.length) this.history.push(step);
  }

  /** Leaves alone what another tab has decided since. Returns the ids that it changed. */
  undo() {
    return this.transact(() => {
      const step = (this.history.pop() ?? []).filter(({ after }) => this.entries.get(nameIn(after)).time === after.time);
      for (const { before, after } of step) {
        const restored = this.put({ ...after, decision: before?.decision ?? "", corrections: before?.corrections ?? [] }).after;
        restored.rival = before?.rival;
        // The step before this one can be taken back in turn.
        for (const earlier of this.history.flat()) {
          if (before && nameIn(earlier.after) === nameIn(after) && earlier.after.time === before.time) earlier.after = restored;
        }
      }
      return step.map(({ after }) => after.id);
    });
  }

  /** The newer version wins, and the other becomes its rival. Returns the changes. */
  merge(incoming, isAskedFor = false) {
    return incoming.flatMap((theirs) => {
      const [name, stamp] = [nameIn(theirs), stampOf(theirs)];
      const mine = this.entries.get(name);
      const { isDated, ...entry } = theirs;
      const isKnown = mine?.seen.includes(stamp);
      const seen = isKnown ? mine.seen : [...(mine?.seen ?? []), stamp];
      if (!mine || versionOf(mine) === versionOf(theirs)) {
        const time = mine && isDated === false ? mine.time : Math.max(entry.time, mine?.time ?? 0);
        const change = this.update(name, { ...entry, given: entry.given ?? mine?.given, time, seen });
        return mine ? [] : [change];
      }
      if (isKnown && !isAskedFor) return [];
      if (!mine.decision && isAskedFor) return [this.put(entry)];
      const [winner, loser] = !isKnown && theirs.time >= mine.time ? [entry, mine] : [mine, entry];
      const rival = loser.decision ? { decision: loser.decision, corrections: loser.corrections, time: loser.time } : undefined;
      return [this.update(name, { ...winner, seen, rival })];
    });
  }

  /** Takes in what the report was written with, and what pages of release 0.2 have stored. */
  open(given, released) {
    this.transact(() => {
      this.merge(released);
      this.merge(given);
      const held = [...released.filter(({ time }) => time === 1), ...given];
      this.markSaved(held.filter((entry) => versionOf(entry) === versionOf(this.entries.get(nameIn(entry)))));
    });
  }

  /** Adds a file's decisions, as one step that `undo` takes back. */
  load(entries) {
    return this.transact(() => {
      const changes = this.merge(entries, true);
      const held = new Map(entries.map((entry) => [nameIn(entry), versionOf(entry)]));
      if (this.all().every((entry) => versionOf(entry) === (held.get(nameIn(entry)) ?? ""))) this.markSaved(this.all());
      this.remember(changes);
      return changes;
    });
  }

  markSaved(entries) {
    for (const entry of entries) this.update(nameIn(entry), { saved: versionOf(entry) });
  }
}

const store = new DecisionStore(content.storageKey);

// What an example's labels are, before and after its decision

/** In the user's data, which differs from the card where this run trained on a correction. */
function originalLabel(example, position) {
  const trained = example.trained.find(([at]) => at === position);
  return trained ? trained[2] : task.labelAt(example, position);
}

/** The corrections that hold if the reviewer changes nothing. */
function correctionsOf(example) {
  const entry = store.get(example.id);
  return entry && entry.decision !== "drop" ? entry.corrections : example.trained.map(([position, label]) => [position, label]);
}

function decidedLabel(example, position) {
  return correctionsOf(example).find(([at]) => at === position)?.[1] ?? originalLabel(example, position);
}

function entryFor(example, decision, corrections = []) {
  const given = content.hasSeveral || !content.labelKind ? null : originalLabel(example, WHOLE);
  return { id: example.id, key: example.key, given, decision, corrections };
}

/** Adds corrections to an example's others. One that changes nothing is none. */
function withCorrections(example, added) {
  const corrections = [...new Map([...correctionsOf(example), ...added])]
    .filter(([position, label]) => label !== originalLabel(example, position))
    .sort((a, b) => a[0] - b[0]);
  return entryFor(example, corrections.length ? "relabel" : "keep", corrections);
}

/** Keep means the labels on the card. Where there are several, it shows the corrected ones. */
const kept = (example) => withCorrections(example, content.labelKind && !content.hasSeveral ? [[WHOLE, example.given]] : []);
