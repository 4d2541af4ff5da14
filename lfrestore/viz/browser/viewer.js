// The viewer's state, and what changes it.

const SETTLING_MILLISECONDS = 60; // Refocusing waits for a drag to pause.

class Viewer {
  constructor(data, layers, lens, description) {
    const { grid, size } = data;
    Object.assign(this, { grid, layers, lens, camera: new Camera(size), split: 0.5, photos: null, busy: false });
    [this.place, this.point] = [grid, size].map((pair) => pair.map((length) => length >> 1));
    this.focus = clamp(0, ...lens.range);
    this.aperture = 0;
    this.openAperture = lens.steps.length > 1 ? lens.widest : 0; // What a click opens it to.
    this.host = Object.assign(document.createElement("div"), { className: "lfrestore-viewer" });
    this.parts = buildLayout(this.host, data, lens, description);
    this.parts.epis.forEach(({ box }, axis) => (box.hidden = grid[axis] < 2));
    listenToPointer(this);
    listenToControls(this);
    this.followStageSize();
  }

  get view() {
    return this.place[0] * this.grid[1] + this.place[1];
  }

  get radius() {
    return this.aperture < this.lens.widest ? this.aperture : Infinity;
  }

  look(place) {
    this.place = place.map((at, axis) => clamp(at, 0, this.grid[axis] - 1));
    this.update();
  }

  divide(split) {
    this.split = clamp(split, 0, 1);
    this.update();
  }

  pointAt(point) {
    this.point = point.map((at, axis) => clamp(Math.floor(at), 0, this.camera.size[axis] - 1));
    this.update();
  }

  // All sides get one focus, found on the one with the most pixels.
  focusOn(point) {
    this.pointAt(point);
    const finest = this.layers.reduce((first, second) => (first.images[0].width > second.images[0].width ? first : second));
    this.focus = this.lens.disparityAt(finest, this.view, this.point.map((at) => at + 0.5));
    this.aperture = this.openAperture;
  }

  focusAt(disparity) {
    this.focus = disparity;
    this.aperture = this.openAperture || this.lens.widest;
    this.update();
  }

  setAperture(steps) {
    this.aperture = this.openAperture = steps;
    this.update();
  }

  update() {
    this.frame ??= requestAnimationFrame(() => this.redraw());
    this.parts.stage.ariaBusy = "true";
  }

  redraw() {
    cancelAnimationFrame(this.frame);
    this.frame = null;
    this.refocus();
    draw(this);
  }

  // The last photographs stay up until the next are ready, unless they are from another viewpoint.
  refocus() {
    const settings = { view: this.view, focus: this.focus, aperture: this.radius };
    const region = this.camera.visible;
    const request = this.aperture ? String([Object.values(settings), region]) : "";
    if (!request || this.photographedView !== this.view) this.photos = null;
    if (request === this.request) return;
    const job = Symbol();
    Object.assign(this, { request, job, busy: Boolean(request), photographedView: this.view });
    const wanted = () => this.job === job;
    if (!request) return;
    setTimeout(async () => {
      const photos = [];
      for (const layer of this.layers) photos.push(wanted() && (await photograph(layer, this.lens, settings, region, wanted)));
      if (!wanted()) return;
      Object.assign(this, { photos, busy: false });
      this.update();
    }, SETTLING_MILLISECONDS);
  }

  // The canvas needs exactly the screen's pixels, which change also with the browser's zoom and from screen to screen.
  followStageSize() {
    const observer = new ResizeObserver(([{ contentRect: { height, width }, devicePixelContentBoxSize: [exact] = [] }]) => {
      if (!height || !width) return;
      const sizes = [[height, exact?.blockSize], [width, exact?.inlineSize]];
      // An emulated screen reports CSS pixels as its own.
      this.camera.stage = sizes.map(([css, own]) => (Math.abs(own - css * devicePixelRatio) < 1.5 ? own : Math.round(css * devicePixelRatio)));
      this.redraw();
    });
    const knowsDevicePixels = "devicePixelContentBoxSize" in ResizeObserverEntry.prototype;
    observer.observe(this.parts.picture, { box: knowsDevicePixels ? "device-pixel-content-box" : "content-box" });
  }
}

// Puts the viewer in the place of `still`, an <img> whose data-viewer holds the views.
async function show(still) {
  const data = JSON.parse(still.dataset.viewer);
  const layers = await Promise.all(data.layers.map(async ({ views, ...layer }) => ({ ...layer, images: await Promise.all(views.map(loadImage)) })));
  const lens = new Lens(data.lens, await loadImage(data.lens.map), data.size);
  still.replaceWith(new Viewer(data, layers, lens, still.alt).host);
}
