// Refocusing the part of a light field that is on screen.

const GHOST_SPACING = 1.3; // Pixels. Copies of an object that are closer than this blend by themselves.

// Sums the views around `view`, lined up at `focus`, between the picture's coordinates `from` and `to`. Returns the
// canvas with its corner and extent in the picture, or null if it stopped being `wanted()` on the way.
async function photograph(layer, lens, { view, focus, aperture }, [from, to], wanted) {
  const { height, width } = layer.images[0];
  const perPixel = [height / layer.extent[0], width / layer.extent[1]];
  const margin = 32; // For the blur at the rim.
  const first = AXES.map((axis) => Math.max(0, Math.floor(from[axis] * perPixel[axis]) - margin));
  const size = [height, width].map((length, axis) => Math.min(length, Math.ceil(to[axis] * perPixel[axis]) + margin) - first[axis]);
  const context = scratchContext(size);
  const sums = new Float32Array(4 * size[0] * size[1]);
  let paused = performance.now();
  for (const { index, step } of lens.viewsAround(view, aperture)) {
    const [y, x] = AXES.map((axis) => focus * step[axis] * perPixel[axis] - first[axis]);
    addView(sums, pixelsOf(context, layer.images[index], x, y), layer.brightness[index] / layer.brightness[view]);
    if (performance.now() - paused > 30) {
      await new Promise((resolve) => setTimeout(resolve));
      if (!wanted()) return null;
      paused = performance.now();
    }
  }
  const photo = context.createImageData(size[1], size[0]);
  for (let at = 0; at < sums.length; at++) photo.data[at] = (at & 3) === 3 ? 255 : sums[at] / sums[at | 3];
  const [rows, columns] = AXES.map((axis) =>
    Int32Array.from({ length: size[axis] }, (_, at) => lens.mapIndex((first[axis] + at + 0.5) / perPixel[axis], axis)));
  const spacings = ghostSpacings(lens.mapFrom(view), lens.mapSize, focus).map((spacing) => spacing * perPixel[1]);
  blurGhosts(photo, (y, x) => spacings[rows[y] * lens.mapSize[1] + columns[x]], lens.steps);
  context.putImageData(photo, 0, 0);
  const [corner, extent] = [first, size].map((pair) => AXES.map((axis) => pair[axis] / perPixel[axis]));
  return { canvas: context.canvas, corner, extent };
}

// The fourth sum is of the views' brightness, so that neither dim views nor those that end here dim the mean.
function addView(sums, pixels, brightness) {
  for (let at = 0; at < sums.length; at += 4) {
    if (pixels[at + 3] < 255) continue;
    sums[at] += pixels[at];
    sums[at + 1] += pixels[at + 1];
    sums[at + 2] += pixels[at + 2];
    sums[at + 3] += brightness;
  }
}

// The distance between an object's copies. The least nearby is taken, so that a coarse map blurs no sharp outline.
function ghostSpacings(map, [rows, columns], focus) {
  return map.map((_, at) => {
    let least = Infinity;
    for (const down of [-1, 0, 1]) {
      for (const across of [-1, 0, 1]) {
        const near = clamp(Math.floor(at / columns) + down, 0, rows - 1) * columns + clamp((at % columns) + across, 0, columns - 1);
        least = Math.min(least, Math.abs(map[near] - focus));
      }
    }
    return least;
  });
}

// Merges the copies with a box as wide as their spacing, along each axis that has more than one view.
function blurGhosts({ data, height, width }, spacingAt, steps) {
  for (const axis of AXES.filter((axis) => steps.some((step) => step[axis]))) {
    const [length, lines, stride] = axis ? [width, height, 4] : [height, width, 4 * width];
    const totals = new Float32Array(4 * (length + 2));
    const totalAt = (position, c) => {
      const at = 4 * Math.floor(position) + c;
      return totals[at] + (position % 1) * (totals[at + 4] - totals[at]);
    };
    for (let line = 0; line < lines; line++) {
      const start = line * (axis ? 4 * width : 4);
      for (let at = 0; at < length; at++) {
        for (let c = 0; c < 3; c++) totals[4 * at + 4 + c] = totals[4 * at + c] + data[start + at * stride + c];
      }
      for (let at = 0; at < length; at++) {
        const spacing = axis ? spacingAt(line, at) : spacingAt(at, line);
        if (spacing <= GHOST_SPACING) continue;
        const [low, high] = [Math.max(0, at + 0.5 - spacing / 2), Math.min(length, at + 0.5 + spacing / 2)];
        for (let c = 0; c < 3; c++) data[start + at * stride + c] = (totalAt(high, c) - totalAt(low, c)) / (high - low);
      }
    }
  }
}
