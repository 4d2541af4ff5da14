// Small things that the other scripts share. Pairs are [down, across] throughout.

const AXES = [0, 1];
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const distance = (first, second) => Math.hypot(first[0] - second[0], first[1] - second[1]);

// Text goes in through properties alone, so a name is never read as HTML.
function element(parent, tag, className = "", properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), { className }, properties));
}

function loadImage(src) {
  return new Promise((resolve, reject) => {
    const image = Object.assign(new Image(), { onload: () => resolve(image), onerror: reject, src });
  });
}

function scratchContext([height, width]) {
  const context = Object.assign(document.createElement("canvas"), { height, width }).getContext("2d", { willReadFrequently: true });
  return Object.assign(context, { imageSmoothingQuality: "high" });
}

// Returns the RGBA bytes of `image`, drawn on a cleared scratch context.
function pixelsOf(context, image, ...place) {
  const { width, height } = context.canvas;
  context.clearRect(0, 0, width, height);
  context.drawImage(image, ...place);
  return context.getImageData(0, 0, width, height).data;
}
