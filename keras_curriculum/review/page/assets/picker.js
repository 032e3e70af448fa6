// The dialog that asks for a label. It filters as one types, so that it suits 1,000 classes.

function openPicker(examples, clickedPosition) {
  const [dialog, text, place, list] = ["picker", "picker-text", "picker-position", "picker-choices"].map(byId);
  if (dialog.open) {
    place.value = clickedPosition;
    return place.onchange();
  }
  const only = examples.length === 1 ? examples[0] : null;
  const isBlind = examples.every(hidesOpinion);
  const positions = only ? task.positions(only) : [];
  if (only) moveTo(view.listed.indexOf(only), { scrolls: false });

  const choose = ([chosen, label]) => {
    dialog.close();
    // Unless the choice itself names the position, each of several examples is corrected where it is suspect.
    const positionIn = (example) => (only || content.positionKind === "name" ? chosen : example.position);
    commit(examples, (example) => withCorrections(example, [[positionIn(example), label]]), { stays: Boolean(only) && content.hasSeveral });
  };
  const showChoices = () => {
    const choices = task.choices(text.value, positions.length ? Number(place.value) : examples[0].position, only);
    const message = typeof choices === "string" ? choices : choices.length ? "" : "Nothing matches.";
    list.replaceChildren(...(message ? [element("p", { className: "quiet" }, message)] : choices.map(([caption, pair]) => button(caption, () => choose(pair)))));
    // Enter takes the best match of a name, but does not choose between two readings of a number.
    list.classList.toggle("has-default", !message && text.value.trim() !== "" && (content.labelKind !== "number" || choices.length === 1));
  };

  byId("picker-title").textContent = `Relabel ${only ? only.id : counted(examples.length, "example")}`;
  const shown = only ? [task.preview(only, { isBlind, isCard: true }), element("div", {}, task.given(only, isBlind))] : [];
  byId("picker-example").replaceChildren(...shown);
  byId("picker-place").hidden = !positions.length;
  setOptions(place, positions);
  place.value = clickedPosition ?? (isBlind ? "" : examples[0].position);
  if (place.selectedIndex < 0) place.selectedIndex = 0;
  Object.assign(text, { value: "", placeholder: task.placeholder, oninput: showChoices });
  place.onchange = () => (showChoices(), text.focus());
  dialog.onkeydown = (event) => {
    const stops = [text, ...list.querySelectorAll("button")];
    const at = stops.indexOf(event.target);
    const hasDefault = list.classList.contains("has-default");
    const step = { ArrowDown: at === 0 && hasDefault ? 2 : 1, ArrowUp: -1 }[event.key];
    const sideways = at === 0 && !text.value && positions.length && { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    if (at === 0 && event.key === "Enter") hasDefault && !event.repeat && stops[1].click();
    else if (at >= 0 && step) stops[clamped(at + step, stops.length - 1)].focus();
    else if (sideways) (place.selectedIndex = clamped(place.selectedIndex + sideways, positions.length - 1)), showChoices();
    else return;
    event.preventDefault();
    event.stopPropagation();
  };
  showChoices();
  dialog.showModal();
  text.focus();
}
