// The viewer's elements.

const KEYS = [
  ["Arrows", "change the view"],
  ["Shift+arrows", "move the point"],
  ["Enter", "focus on the point"],
  ["Esc", "back to one view"],
  ["+ \u2212", "zoom"],
  ["0, 1", "fit, actual pixels"],
  ["W A S D", "pan"],
  ["[ ]", "move the divider"],
];

function buildLayout(host, { grid, size, layers, losses, style }, lens, description) {
  const root = host.attachShadow({ mode: "open" });
  element(root, "style", "", { textContent: style });
  const whole = element(root, "div", "viewer");
  const parts = { whole, ...buildFrame(whole, size, layers, description) };
  const panel = element(whole, "div", "panel");

  const manyViews = lens.steps.length > 1;
  const top = element(panel, "div", "line top");
  parts.places = element(top, "div", "places", { role: "img", title: "Click to choose a view", hidden: !manyViews });
  const cell = clamp(Math.floor(120 / Math.max(...grid)), 2, 22);
  parts.places.style.gridTemplate = `repeat(${grid[0]}, ${Math.max(cell, 22 / grid[0])}px) / repeat(${grid[1]}, ${cell}px)`;
  parts.cells = lens.steps.map(() => element(parts.places, "div"));
  parts.status = element(top, "div", "status", { role: "status", ariaLabel: "What is shown" });

  const button = (parent, textContent, ariaLabel = textContent) => element(parent, "button", "", { type: "button", textContent, ariaLabel });
  const zoom = element(panel, "div", "line");
  parts.zoomOut = button(zoom, "\u2212", "Zoom out");
  parts.scale = element(zoom, "output", "scale", { ariaLabel: "Scale", ariaLive: "off" });
  parts.zoomIn = button(zoom, "+", "Zoom in");
  parts.fit = button(zoom, "Fit");
  parts.actual = button(zoom, "Actual pixels");

  const slider = (name, shown, range) => {
    const line = element(panel, "div", "line", { hidden: !shown });
    element(line, "span", "", { textContent: name });
    const input = element(line, "input", "", { type: "range", ariaLabel: name, ...range });
    return { input, output: element(line, "output", "", { ariaHidden: "true" }) };
  };
  const reach = 0.25 + 0.1 * (lens.range[1] - lens.range[0]);
  parts.dividerSlider = slider("Divider", layers.length > 1, { min: 0, max: 1, step: 0.05 });
  parts.apertureSlider = slider("Aperture", manyViews, { min: 0, max: lens.widest, step: 0.5 });
  parts.focusSlider = slider("Focus", manyViews, { min: lens.range[0] - reach, max: lens.range[1] + reach, step: "any" });

  parts.captions = layers.map(() => element(panel, "div", "caption"));
  for (const textContent of losses) element(panel, "div", "loss", { textContent, role: "note" });
  const looking = "Click to focus on a point and see its EPIs; close the aperture for one view. Drag to look around, with Shift when zoomed in. ";
  element(panel, "div", "hint", { textContent: `${manyViews ? looking : ""}Pinch or Ctrl+scroll to zoom, then drag to pan.` });
  const details = element(panel, "details");
  element(details, "summary", "", { textContent: "Keys" });
  const list = element(details, "dl");
  for (const [keys, effect] of KEYS) {
    element(list, "dt", "", { textContent: keys });
    element(list, "dd", "", { textContent: effect });
  }
  return parts;
}

function buildFrame(parent, size, layers, description) {
  const frame = element(parent, "div", "frame");
  const stage = element(frame, "div", "stage", { tabIndex: 0, role: "application", ariaLabel: `Viewer of ${description}` });
  stage.style.aspectRatio = `${size[1]} / ${size[0]}`;
  const picture = element(stage, "canvas", "", { role: "img", ariaLabel: description });
  const [row, column, point] = ["row", "column", "point"].map((name) => element(stage, "div", `mark ${name}`));
  const divider = element(stage, "div", "split", { hidden: layers.length < 2 });
  element(divider, "div", "grip", { textContent: "\u2194", ariaHidden: "true" });
  if (layers.length > 1) {
    layers.forEach(({ name }, side) => element(stage, "div", `mark name ${side ? "second" : "first"}`, { textContent: name }));
  }
  // By the axis that each runs along.
  const epis = ["beside", "below"].map((name) => {
    const box = element(frame, "div", name);
    const strip = element(box, "div", "strip");
    const canvas = element(strip, "canvas", "", { role: "img" });
    return { box, strip, canvas, point: element(strip, "div", "mark point"), label: element(box, "div", "label", { ariaHidden: "true" }) };
  });
  return { stage, picture, row, column, point, divider, epis };
}
