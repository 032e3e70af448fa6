// A class per pixel. The mask, and the prediction if there is one, each lie over the image.

const percent = (share) => `${100 * share}%`;

function overlayView(example, caption, overlay, marksRegion) {
  const [top, left, height, width] = example.region.map(percent);
  const region = marksRegion && element("div", { className: "region" });
  if (region) Object.assign(region.style, { top, left, height, width });
  const image = example.preview.images?.[0];
  const stack = element(
    "div",
    { className: "stack" },
    image && element("img", { src: image, alt: "The image" }),
    overlay && element("img", { src: overlay, alt: `The ${caption}`, className: "overlay" }),
    region,
  );
  stack.style.aspectRatio = example.aspect;
  return element("figure", {}, stack, element("figcaption", {}, caption));
}

function legendView(example) {
  const entries = example.legend.map(([number, color]) => {
    const swatch = element("i");
    swatch.style.background = `rgb(${color})`;
    return element("span", {}, swatch, nameOf(number));
  });
  return element("div", { className: "legend" }, entries);
}

Object.assign(task, {
  preview(example, { isBlind }) {
    const layers = [["image", null], ...example.layers].filter(([name]) => !isBlind || name !== "prediction");
    const views = layers.map(([name, overlay]) => overlayView(example, name, overlay, !isBlind));
    return element("div", { className: "preview masks" }, element("div", { className: "layers" }, views), legendView(example));
  },
  given: (example, isBlind) =>
    isBlind || example.given < 0 ? [] : ["the marked ", bold(nameOf(example.given)), " looks like ", bold(nameOf(example.suggested))],
  group: (example) => nameOf(example.given),
});
