// The decisions: their undo history, and their copy in the browser's storage.
//
// A decision is {decision: "keep" | "relabel" | "drop", corrections: [[position, label], ...]}.

const sameDecision = (a, b) => a?.decision === b?.decision && String(a?.corrections) === String(b?.corrections);

class DecisionStore {
  /** `given` holds the decisions that the report was written with, or is null. */
  constructor(key, given, givenDigest) {
    this.key = `keras-curriculum:${key}`;
    this.history = [];
    this.isStored = true;
    this.read();
    if (given && !this.digests.includes(givenDigest)) {
      // A file that this browser has not met replaces what was saved, but not unsaved work.
      const unsaved = this.unsavedIds().map((id) => [id, this.get(id)]);
      this.saved = new Map(given);
      this.current = new Map(given);
      this.assign(unsaved);
      this.digests.push(givenDigest);
    }
    this.write();
  }

  get(id) {
    return this.current.get(id);
  }

  /** Makes changes, [id, decision or undefined], as one step that `undo` takes back. */
  apply(changes) {
    const real = changes.filter(([id, decision]) => !sameDecision(decision, this.get(id)));
    if (real.length) {
      this.history.push(real.map(([id]) => [id, this.get(id)]));
      this.assign(real);
      this.write();
    }
  }

  /** Returns the ids that it changed. */
  undo() {
    const before = this.history.pop() ?? [];
    this.assign(before);
    this.write();
    return before.map(([id]) => id);
  }

  /** Notes that a file holds these decisions. */
  markSaved(entries) {
    this.saved = new Map(entries);
    this.write();
  }

  unsavedIds() {
    const ids = new Set([...this.current.keys(), ...this.saved.keys()]);
    return [...ids].filter((id) => !sameDecision(this.get(id), this.saved.get(id)));
  }

  assign(changes) {
    for (const [id, decision] of changes) {
      if (decision) this.current.set(id, decision);
      else this.current.delete(id);
    }
  }

  read() {
    let stored = null;
    try {
      stored = JSON.parse(localStorage.getItem(this.key));
    } catch {
      this.isStored = false;
    }
    this.current = new Map(stored?.current);
    this.saved = new Map(stored?.saved);
    this.digests = stored?.digests ?? [];
  }

  write() {
    const state = { current: [...this.current], saved: [...this.saved], digests: this.digests };
    try {
      localStorage.setItem(this.key, JSON.stringify(state));
      this.isStored = true;
    } catch {
      this.isStored = false; // Storage is full or forbidden; the page says so.
    }
  }
}

const store = new DecisionStore(content.key, content.decisions, content.decisionsDigest);

/** The decision that adds a correction to those that an example has at other positions. */
function corrected(earlier, [position, label]) {
  const others = (earlier?.corrections ?? []).filter(([other]) => other !== position);
  return { decision: "relabel", corrections: [...others, [position, label]].sort((a, b) => a[0] - b[0]) };
}
