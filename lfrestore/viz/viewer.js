// Puts the viewer in the place of `still`, an <img> whose data-viewer holds the views. Names go in as text alone.
async function show(still) {
  const { grid: [rows, columns], layers, style } = JSON.parse(still.dataset.viewer);
  const loaded = (src) => new Promise((resolve) => {
    const image = Object.assign(new Image(), { onload: () => resolve(image), src });
  });
  const views = await Promise.all(layers.map((layer) => Promise.all(layer.views.map(loaded))));
  const [height, width] = [0, 1].map((axis) => Math.max(...layers.map((layer) => layer.size[axis])));
  const state = { u: rows >> 1, v: columns >> 1, y: 0.5, x: 0.5, split: layers.length > 1 ? 0.5 : 1 };

  const host = document.createElement("div");
  host.className = "lfrestore-viewer";
  const root = host.attachShadow({ mode: "open" });
  const add = (parent, tag, properties = {}) => parent.appendChild(Object.assign(document.createElement(tag), properties));
  const part = (parent, className, textContent = "") => add(parent, "div", { className, textContent });
  add(root, "style", { textContent: style });
  const frame = part(root, "frame");
  const fit = Math.min(Math.max(1, Math.floor(512 / Math.max(height, width))), 1280 / width, 900 / height);
  host.style.maxWidth = `${Math.max(width * fit, 64) + 60}px`;
  const stage = Object.assign(part(frame, "stage"), { tabIndex: 0, ariaLabel: still.alt });
  stage.style.aspectRatio = `${width} / ${height}`;
  const [picture, beside, below, places] = [stage, ...["beside", "below", "places"].map((name) => part(frame, name))]
    .map((parent) => add(parent, "canvas"));
  const [row, column] = [part(stage, "mark row"), part(stage, "mark column")];
  let divider;
  if (layers.length > 1) {
    divider = part(stage, "mark split");
    part(stage, "mark name first", layers[0].name);
    part(stage, "mark name second", layers[1].name);
    const slider = add(frame, "input", { type: "range", min: 0, max: 1, step: 0.002, ariaLabel: "Before and after" });
    slider.value = state.split;
    slider.oninput = () => draw({ split: slider.valueAsNumber });
  }
  for (const { name, summary, loss } of layers) {
    part(root, "caption", `${name && `${name}: `}${summary}${loss && ` (shown as ${loss})`}`);
  }
  const status = part(root, "hint");

  const inside = (share, count) => Math.max(0, Math.min(count - 1, Math.floor(share * count)));
  function cleared(canvas) {
    const [across, down] = [canvas.clientWidth, canvas.clientHeight].map((n) => Math.max(1, Math.round(n * devicePixelRatio)));
    return Object.assign(canvas, { width: across, height: down }).getContext("2d");
  }
  // Draws each layer on its side of the slider. Enlarged pixels stay square, so that a smaller layer looks as it is.
  function layered(canvas, split, paint) {
    const context = cleared(canvas);
    views.forEach((images, index) => {
      context.save();
      context.beginPath();
      context.rect(index ? split * canvas.width : 0, 0, canvas.width, canvas.height);
      context.clip();
      context.imageSmoothingEnabled = canvas === picture && images[0].width > canvas.width;
      context.imageSmoothingQuality = "high";
      paint(context, (u, v) => images[u * columns + v], canvas);
      context.restore();
    });
  }
  const band = (index, count, length) => [Math.floor((index * length) / count), Math.ceil(length / count) + 1];

  function draw(changes) {
    const { u, v, y, x, split } = Object.assign(state, changes);
    layered(picture, split, (context, view, to) => context.drawImage(view(u, v), 0, 0, to.width, to.height));
    layered(below, split, (context, view, to) => {
      for (let other = 0; other < columns; other++) {
        const [image, [top, thickness]] = [view(u, other), band(other, columns, to.height)];
        context.drawImage(image, 0, inside(y, image.height), image.width, 1, 0, top, to.width, thickness);
      }
    });
    layered(beside, x < split ? 1 : 0, (context, view, to) => {
      for (let other = 0; other < rows; other++) {
        const [image, [left, thickness]] = [view(other, v), band(other, rows, to.width)];
        context.drawImage(image, inside(x, image.width), 0, 1, image.height, left, 0, thickness, to.height);
      }
    });
    const map = cleared(places);
    const cell = places.width / Math.max(rows, columns);
    for (let index = 0; index < rows * columns; index++) {
      map.fillStyle = index === u * columns + v ? "#ff9500" : "#8886";
      map.fillRect((index % columns) * cell, Math.floor(index / columns) * cell, 0.8 * cell, 0.8 * cell);
    }
    row.style.top = `${100 * y}%`;
    column.style.left = `${100 * x}%`;
    if (divider) divider.style.left = `${100 * split}%`;
    status.textContent = `View (${u}, ${v}), EPIs at y=${inside(y, height)}, x=${inside(x, width)}. ` +
      "Hover, drag or use the arrow keys to look around; click to move the EPIs.";
  }

  function pointed(event) {
    const box = stage.getBoundingClientRect();
    return [(event.clientY - box.top) / box.height, (event.clientX - box.left) / box.width];
  }
  let pressed = [0, 0];
  stage.onpointerdown = (event) => { pressed = [event.clientX, event.clientY]; };
  stage.onpointermove = (event) => {
    const [down, across] = pointed(event);
    const [u, v] = [inside(down, rows), inside(across, columns)];
    if (u !== state.u || v !== state.v) draw({ u, v });
  };
  stage.onclick = (event) => {
    const [y, x] = pointed(event);
    if (Math.hypot(event.clientX - pressed[0], event.clientY - pressed[1]) < 5) draw({ y, x });
  };
  stage.onkeydown = (event) => {
    const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
    if (!step) return;
    event.preventDefault();
    event.stopPropagation(); // Or the notebook would move to another cell.
    draw({ u: inside((state.u + step[0] + 0.5) / rows, rows), v: inside((state.v + step[1] + 0.5) / columns, columns) });
  };
  still.replaceWith(host);
  new ResizeObserver(() => draw({})).observe(stage);
}
