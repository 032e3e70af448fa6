// The dialog that asks for a label. It filters as one types, so that it suits 1,000 classes.

const MAX_CHOICES = 60;

/** The positions whose label can be changed, with their captions. */
function positionsOf(example) {
  if (example.tokens) return example.tokens.flatMap((token, n) => (token ? [[n, `${n}: ${token}`]] : []));
  const isNumbered = content.task === "regression" && content.numPositions > 1;
  return Array.from({ length: isNumbered ? content.numPositions : 0 }, (_, n) => [n, `output ${n}`]);
}

function openPicker(examples, position = examples[0].position) {
  const [dialog, text, place, list] = ["picker", "picker-text", "picker-position", "picker-choices"].map(byId);
  const only = examples.length === 1 ? examples[0] : null;
  const positions = only ? positionsOf(only) : [];
  const hasPlace = positions.some(([n]) => n === position);

  const choose = ([chosen, label]) => {
    dialog.close();
    // A tag is its own position. Otherwise each of several examples is corrected where it is suspect.
    const positionIn = (example) => (only || namesPositions ? chosen : example.position);
    commit(examples, (example) => withCorrection(example, [positionIn(example), label]));
  };
  const showChoices = () => {
    const choices = task.choices(text.value, hasPlace ? Number(place.value) : position, only);
    list.replaceChildren(...choices.slice(0, MAX_CHOICES).map(([caption, pair]) => button(caption, () => choose(pair))));
    if (choices.length > MAX_CHOICES) {
      list.append(element("p", { className: "quiet" }, `Type to search ${count(choices.length - MAX_CHOICES)} more.`));
    }
  };

  byId("picker-title").textContent = `Relabel ${only ? only.id : counted(examples.length, "example")}`;
  byId("picker-place").hidden = !hasPlace;
  setOptions(place, positions);
  place.value = position;
  Object.assign(text, { value: "", placeholder: content.task === "regression" ? "a number" : "type to search" });
  text.oninput = place.onchange = showChoices;
  dialog.onkeydown = (event) => {
    const stops = [text, ...list.querySelectorAll("button")];
    const at = stops.indexOf(event.target);
    const step = { ArrowDown: at === 0 ? 2 : 1, ArrowUp: -1 }[event.key];
    if (at === 0 && event.key === "Enter") stops[1]?.click();
    else if (at >= 0 && step) stops[Math.max(0, Math.min(at + step, stops.length - 1))].focus();
    else return;
    event.preventDefault();
    event.stopPropagation();
  };
  showChoices();
  dialog.showModal();
}
