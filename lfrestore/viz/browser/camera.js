// Zoom and pan, which all sides and both EPIs share. Lengths are in the screen's own pixels, so that a scale of 1 is
// actual pixels at any display scaling.

const SCALES = [1 / 16, 1 / 8, 1 / 4, 1 / 3, 1 / 2, 2 / 3, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64];

class Camera {
  constructor(size) {
    this.size = size;
    this.stage = [1, 1];
    this.fit();
  }

  get fittingScale() {
    const scale = Math.min(...AXES.map((axis) => this.stage[axis] / this.size[axis]));
    return Math.floor(scale) > 0.75 * scale ? Math.floor(scale) : scale; // Whole scales keep all pixels the same size.
  }

  get scale() {
    return this.chosenScale ?? this.fittingScale;
  }

  get overflows() {
    return AXES.some((axis) => this.size[axis] * this.scale > this.stage[axis] + 0.5);
  }

  // Where the picture's corner lies on the stage.
  get origin() {
    return AXES.map((axis) => Math.round(this.stage[axis] / 2 - this.bounded(this.middle, axis) * this.scale));
  }

  // The first and last coordinates of the picture that are on the stage.
  get visible() {
    return [[0, 0], this.stage].map((corner) => this.toPicture(corner).map((at, axis) => clamp(at, 0, this.size[axis])));
  }

  bounded(middle, axis) {
    const half = Math.min(this.stage[axis] / this.scale, this.size[axis]) / 2;
    return clamp(middle[axis], half, this.size[axis] - half);
  }

  toPicture(position) {
    return this.origin.map((at, axis) => (position[axis] - at) / this.scale);
  }

  toStage(position) {
    return this.origin.map((at, axis) => at + position[axis] * this.scale);
  }

  fit() {
    this.chosenScale = null;
    this.middle = this.size.map((length) => length / 2);
  }

  pan(by) {
    const moved = AXES.map((axis) => this.bounded(this.middle, axis) - by[axis] / this.scale);
    this.middle = AXES.map((axis) => this.bounded(moved, axis));
  }

  // Keeps what is under the stage position `anchor` there.
  zoom(scale, anchor) {
    const offset = AXES.map((axis) => anchor[axis] - this.stage[axis] / 2);
    const held = AXES.map((axis) => this.bounded(this.middle, axis) + offset[axis] / this.scale);
    this.chosenScale = clamp(scale, Math.min(1, this.fittingScale), Math.max(SCALES.at(-1), this.fittingScale));
    this.middle = AXES.map((axis) => held[axis] - offset[axis] / this.scale);
  }

  step(direction, anchor) {
    const further = SCALES.filter((scale) => direction * Math.log(scale / this.scale) > 0.05);
    this.zoom(further.at(direction > 0 ? 0 : -1) ?? this.scale, anchor);
  }

  // Pans as little as it takes to show a position in the picture.
  reveal(position) {
    this.pan(this.toStage(position).map((at, axis) => clamp(at, 0.1 * this.stage[axis], 0.9 * this.stage[axis]) - at));
  }
}
