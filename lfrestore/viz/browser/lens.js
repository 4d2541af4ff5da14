// The views as points on a lens, and the search for a pixel's disparity.

const PATCH_RADIUS = 5;
const CLEARLY_BETTER = 0.6;
// A patch shows no depth if its least cost is over this share of the median. A widened one has less noise.
const [BLANK, WIDE_BLANK] = [0.75, 0.9];
const WIDER = [4, 12]; // The factors by which a blank patch is widened, in turn.

class Lens {
  // `map` is a coarse disparity map of the centre view, whose levels span `range`.
  constructor({ steps, bright, range }, map, size) {
    Object.assign(this, { steps, bright, range, size, mapSize: [map.height, map.width] });
    const levels = pixelsOf(scratchContext(this.mapSize), map, 0, 0);
    this.map = Float32Array.from({ length: map.height * map.width }, (_, at) => range[0] + (levels[4 * at] / 255) * (range[1] - range[0]));
    this.widest = Math.max(1, Math.ceil(2 * Math.max(...steps.map((step) => Math.hypot(...step)))) / 2);
  }

  // Lists the views within `aperture` steps of `view`, nearest first, with the steps that lead to them.
  viewsAround(view, aperture) {
    return this.steps
      .map((step, index) => ({ index, step: AXES.map((axis) => step[axis] - this.steps[view][axis]) }))
      .filter(({ index, step }) => index === view || (this.bright[index] && Math.hypot(...step) <= aperture))
      .sort((first, second) => Math.hypot(...first.step) - Math.hypot(...second.step));
  }

  // Moves the map to where `view` sees each point. What the centre view cannot see keeps the centre's value.
  mapFrom(view) {
    const [rows, columns] = this.mapSize;
    const [down, across] = AXES.map((axis) => (this.steps[view][axis] * this.mapSize[axis]) / this.size[axis]);
    const moved = new Float32Array(this.map.length).fill(-Infinity);
    this.map.forEach((disparity, at) => {
      const [y, x] = [Math.round(Math.floor(at / columns) - disparity * down), Math.round((at % columns) - disparity * across)];
      if (y >= 0 && y < rows && x >= 0 && x < columns) moved[y * columns + x] = Math.max(moved[y * columns + x], disparity);
    });
    return moved.map((disparity, at) => (disparity > -Infinity ? disparity : this.map[at]));
  }

  mapIndex(position, axis) {
    return clamp(Math.floor((position * this.mapSize[axis]) / this.size[axis]), 0, this.mapSize[axis] - 1);
  }

  // The map settles repeating patches: another disparity wins only if it fits clearly better. A blank patch is widened
  // until it holds some shading or an outline.
  disparityAt(layer, view, point) {
    const rough = this.mapFrom(view)[this.mapIndex(point[0], 0) * this.mapSize[1] + this.mapIndex(point[1], 1)];
    const pixel = layer.extent[1] / layer.images[0].width;
    const others = this.viewsAround(view, Infinity).slice(1);
    if (!others.length) return rough;
    const series = (low, high, count) => Array.from({ length: count }, (_, at) => low + ((high - low) * at) / (count - 1));
    const best = (scored) => scored.reduce((first, second) => (second.cost < first.cost ? second : first));
    const [low, high] = [this.range[0] - pixel, this.range[1] + pixel];
    const count = Math.min(257, Math.ceil((8 * (high - low)) / pixel) + 1);
    const step = (high - low) / (count - 1);
    const search = (factor) => patchCosts(layer, view, others.slice(0, 12), point, series(low, high, count), factor);
    const scored = search(1);
    for (const factor of isBlank(scored, BLANK) ? WIDER : []) {
      const wider = search(factor);
      if (!isBlank(wider, WIDE_BLANK)) return best(wider).disparity;
    }
    const [anywhere, close] = [scored, scored.filter(({ disparity }) => Math.abs(disparity - rough) <= 3 * step)].map(best);
    const { disparity } = anywhere.cost < CLEARLY_BETTER * close.cost ? anywhere : close;
    const spread = others.filter((_, at) => at % Math.ceil(others.length / 24) === 0);
    return best(patchCosts(layer, view, spread, point, series(disparity - step, disparity + step, 25))).disparity;
  }
}

// A glossy surface's shading moves by itself, and so fits best at an end of the range.
function isBlank(scored, share) {
  const costs = scored.map(({ cost }) => cost).sort((first, second) => first - second);
  return costs[0] >= Math.min(share * costs[costs.length >> 1], scored[0].cost, scored.at(-1).cost);
}

// Measures how far the `others` differ from `view` around a point, at each of the rising `candidates`, on views that are
// shrunk by `factor`.
function patchCosts(layer, view, others, point, candidates, factor = 1) {
  const [height, width] = [layer.images[0].height / factor, layer.images[0].width / factor];
  const perPixel = width / layer.extent[1];
  const middle = point.map((at) => Math.floor(at * perPixel));
  const side = 2 * PATCH_RADIUS + 1;
  const filter = factor > 1 ? "blur(1px)" : "none"; // Or the shifts that interpolation smooths most would seem best.
  const crop = (index, corner, size) =>
    pixelsOf(Object.assign(scratchContext(size), { filter }), layer.images[index], -corner[1], -corner[0], width, height);
  const patch = crop(view, middle.map((at) => at - PATCH_RADIUS), [side, side]);
  const weights = Float32Array.from({ length: side * side }, (_, at) => {
    const away = distance([Math.floor(at / side), at % side], [PATCH_RADIUS, PATCH_RADIUS]) / PATCH_RADIUS;
    const unlike = [0, 1, 2].reduce((sum, c) => sum + Math.abs(patch[4 * at + c] - patch[2 * (side * side - 1) + c]), 0);
    return patch[4 * at + 3] && Math.exp(-2 * away * away - unlike / 100);
  });
  const costs = candidates.map(() => ({ sum: 0, weight: 0 }));
  for (const { index, step } of others) {
    const cornerAt = (disparity) => AXES.map((axis) => middle[axis] - PATCH_RADIUS - disparity * perPixel * step[axis]);
    const ends = [candidates[0], candidates.at(-1)].map(cornerAt);
    const corner = AXES.map((axis) => Math.floor(Math.min(ends[0][axis], ends[1][axis])) - 1);
    const size = AXES.map((axis) => Math.ceil(Math.abs(ends[0][axis] - ends[1][axis])) + side + 4);
    const [seen, line, gain] = [crop(index, corner, size), 4 * size[1], layer.brightness[view] / layer.brightness[index]];
    candidates.forEach((disparity, candidate) => {
      const [y, x] = cornerAt(disparity).map((at, axis) => at - corner[axis]);
      const [down, across] = [y % 1, x % 1];
      const sample = (at) => (1 - across) * seen[at] + across * seen[at + 4];
      weights.forEach((weight, at) => {
        const from = (Math.floor(y) + Math.floor(at / side)) * line + 4 * (Math.floor(x) + (at % side));
        if (!seen[from + 3] || !seen[from + line + 7]) return;
        let error = 0;
        for (let c = 0; c < 3; c++) {
          error += Math.abs(gain * ((1 - down) * sample(from + c) + down * sample(from + line + c)) - patch[4 * at + c]);
        }
        costs[candidate].sum += (weight * error) / (error + 60); // It saturates, for views that something hides.
        costs[candidate].weight += weight;
      });
    });
  }
  return costs.map(({ sum, weight }, at) => ({ disparity: candidates[at], cost: (sum + 0.01) / (weight + 0.01) }));
}
