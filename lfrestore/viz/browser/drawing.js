// Drawing the viewer's state: the picture, the EPIs, the marks and the text.

function draw(viewer) {
  const { parts, camera } = viewer;
  const [from, to] = camera.visible.map((corner) => camera.toStage(corner)[1]);
  const split = viewer.layers.length > 1 ? Math.round(from + viewer.split * (to - from)) : Infinity;
  const point = camera.toStage(viewer.point.map((at) => at + 0.5));
  drawPicture(viewer, split);
  drawEpi(viewer, 0, point[1] < split ? Infinity : 0, point);
  drawEpi(viewer, 1, split, point);
  const [top, left] = AXES.map((axis) => `${(100 * point[axis]) / camera.stage[axis]}%`);
  Object.assign(parts.point.style, { top, left });
  parts.row.style.top = top;
  parts.column.style.left = left;
  parts.divider.style.left = `${(100 * split) / camera.stage[1]}%`;
  parts.stage.classList.toggle("zoomed", camera.overflows);
  drawPanel(viewer);
}

// Calls `paint` for each layer, clipped to its side of `split`.
function drawSides(canvas, [height, width], layers, split, paint) {
  const context = Object.assign(canvas, { height, width }).getContext("2d");
  context.imageSmoothingQuality = "high";
  const edges = [0, Math.min(split, width), width];
  layers.forEach((layer, side) => {
    if (edges[side] >= edges[side + 1]) return;
    context.save();
    context.beginPath();
    context.rect(edges[side], 0, edges[side + 1] - edges[side], height);
    context.clip();
    paint(context, layer, side);
    context.restore();
  });
}

// All sides are resampled alike. At whole scales and large ones, pixels stay square. At others they would be uneven, so
// a smaller side is first enlarged to the larger one's pixels, and both then go through one filter.
function drawPicture(viewer, split) {
  const { camera, layers, photos } = viewer;
  const finest = Math.max(...layers.map((layer) => layer.images[0].width / layer.extent[1]));
  const scale = camera.scale / finest;
  drawSides(viewer.parts.picture, camera.stage, layers, split, (context, layer, side) => {
    context.imageSmoothingEnabled = scale < 3 && Math.abs(scale - Math.max(1, Math.round(scale))) > 1e-6;
    const view = { canvas: layer.images[viewer.view], corner: [0, 0], extent: layer.extent };
    for (const { canvas, corner, extent } of photos ? [view, photos[side]] : [view]) {
      const size = extent.map((length) => Math.round(length * finest));
      const source = context.imageSmoothingEnabled && canvas.width < size[1] ? enlarged(canvas, size) : canvas;
      const [top, left] = camera.toStage(corner);
      context.drawImage(source, left, top, extent[1] * camera.scale, extent[0] * camera.scale);
    }
  });
}

function enlarged(image, size) {
  const context = scratchContext(size);
  context.imageSmoothingEnabled = false;
  context.drawImage(image, 0, 0, size[1], size[0]);
  return context.canvas;
}

// The EPI that runs along `axis`: the line of pixels through the point, from each view in that direction.
function drawEpi(viewer, axis, split, point) {
  const { camera, grid, layers, place } = viewer;
  const { canvas, label, strip, point: mark } = viewer.parts.epis[axis];
  if (grid[axis] < 2) return;
  const thickness = Math.round((axis ? strip.clientHeight : strip.clientWidth) * devicePixelRatio);
  const oriented = (along, over) => (axis ? [over, along] : [along, over]);
  const xy = (along, over) => oriented(along, over).reverse();
  const edge = (view) => Math.round((view * thickness) / grid[axis]);
  drawSides(canvas, oriented(camera.stage[axis], thickness), layers, split, (context, { images, extent }) => {
    context.imageSmoothingEnabled = false;
    const size = [images[0].height, images[0].width];
    const line = Math.min(size[1 - axis] - 1, Math.floor(((viewer.point[1 - axis] + 0.5) * size[1 - axis]) / extent[1 - axis]));
    for (let view = 0; view < grid[axis]; view++) {
      const [u, v] = oriented(view, place[1 - axis]);
      const target = [...xy(camera.origin[axis], edge(view)), ...xy(extent[axis] * camera.scale, edge(view + 1) - edge(view))];
      context.drawImage(images[u * grid[1] + v], ...xy(0, line), ...xy(size[axis], 1), ...target);
    }
  });
  const [top, left] = oriented(point[axis] / camera.stage[axis], (place[axis] + 0.5) / grid[axis]).map((share) => `${100 * share}%`);
  Object.assign(mark.style, { top, left });
  const side = !axis && layers.length > 1 ? `, ${layers[split ? 0 : 1].name}` : "";
  label.textContent = canvas.ariaLabel = `${axis ? "Horizontal EPI at y" : "Vertical EPI at x"}=${viewer.point[1 - axis]}${side}`;
}

function drawPanel(viewer) {
  const { parts, lens, grid, place, point, aperture } = viewer;
  const setText = (part, text) => part.textContent === text || (part.textContent = text); // Or it is read aloud again.
  const used = new Set(lens.viewsAround(viewer.view, viewer.radius).map(({ index }) => index));
  parts.cells.forEach((cell, index) => {
    cell.className = index === viewer.view ? "chosen" : used.has(index) ? "used" : lens.bright[index] ? "" : "dark";
  });
  // Counted from 1, as in the files' names.
  const view = `row ${place[0] + 1} of ${grid[0]}, column ${place[1] + 1} of ${grid[1]}`;
  parts.places.ariaLabel = `Map of the views, at ${view}`;
  const focus = viewer.focus.toFixed(2).replace("-0.00", "0.00");
  const shown = !aperture ? "One view" : viewer.busy ? "Focusing\u2026" : `${used.size} views, focused at disparity ${focus}`;
  const where = `Point: y=${point[0]}, x=${point[1]}`;
  setText(parts.status, lens.steps.length > 1 ? `View: ${view}\n${where}\n${shown}` : where);
  parts.stage.ariaBusy = String(viewer.busy);
  setText(parts.scale, `${Math.round(100 * viewer.camera.scale)}%`);
  const apertureText = !aperture ? "one view" : viewer.radius === Infinity ? "all" : `${aperture} step${aperture === 1 ? "" : "s"}`;
  for (const [{ input, output }, value, text] of [
    [parts.dividerSlider, viewer.split, `${Math.round(100 * viewer.split)}%`],
    [parts.apertureSlider, aperture, apertureText],
    [parts.focusSlider, viewer.focus, focus],
  ]) {
    input.value = value;
    output.textContent = input.ariaValueText = text;
  }
  viewer.layers.forEach(({ name, summary, offset }, side) => {
    const index = AXES.map((axis) => place[axis] + offset[axis]).join(", ");
    setText(parts.captions[side], `${name && `${name}: `}${summary}${lens.steps.length > 1 ? `. This is view [${index}] in Python.` : ""}`);
  });
}
