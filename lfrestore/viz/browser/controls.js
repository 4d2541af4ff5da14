// The keyboard, the buttons and the sliders.

const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const PANS = { KeyW: [1, 0], KeyS: [-1, 0], KeyA: [0, 1], KeyD: [0, -1] };

function listenToControls(viewer) {
  const { parts, camera } = viewer;
  // Zooming closes in on the point if that is on the stage.
  const anchor = () => {
    const at = camera.toStage(viewer.point.map((each) => each + 0.5));
    return AXES.every((axis) => at[axis] >= 0 && at[axis] <= camera.stage[axis]) ? at : camera.stage.map((length) => length / 2);
  };
  const commands = {
    "+": () => camera.step(1, anchor()),
    "=": () => camera.step(1, anchor()),
    "-": () => camera.step(-1, anchor()),
    0: () => camera.fit(),
    1: () => camera.zoom(1, anchor()),
    "[": () => viewer.divide(viewer.split - 0.05),
    "]": () => viewer.divide(viewer.split + 0.05),
    Enter: () => viewer.focusOn(viewer.point),
    Escape: () => (viewer.aperture = 0),
  };
  for (const [part, key] of [[parts.zoomIn, "+"], [parts.zoomOut, "-"], [parts.fit, 0], [parts.actual, 1]]) {
    part.onclick = () => {
      commands[key]();
      viewer.update();
    };
  }

  function commandFor({ key, code, shiftKey, target }) {
    const arrow = ARROWS[key];
    if ((arrow && target.tagName === "INPUT") || (key === "Enter" && target !== parts.stage)) return null;
    if (PANS[code]) return () => camera.pan(AXES.map((axis) => (PANS[code][axis] * camera.stage[axis]) / 5));
    if (!arrow) return Object.hasOwn(commands, key) ? commands[key] : null;
    if (!shiftKey) return () => viewer.look(AXES.map((axis) => viewer.place[axis] + arrow[axis]));
    return () => {
      const pixels = Math.max(1, Math.round((8 * devicePixelRatio) / camera.scale));
      viewer.pointAt(AXES.map((axis) => viewer.point[axis] + pixels * arrow[axis]));
      camera.reveal(viewer.point);
    };
  }

  // A notebook would take these keys to move, add or delete cells.
  viewer.host.dataset.lmSuppressShortcuts = "true";
  parts.whole.onkeydown = (event) => {
    if ((event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph")) return;
    event.stopPropagation();
    const command = commandFor(event);
    if (!command) return;
    event.preventDefault();
    command();
    viewer.update();
  };

  parts.dividerSlider.input.oninput = ({ target }) => viewer.divide(target.valueAsNumber);
  parts.apertureSlider.input.oninput = ({ target }) => viewer.setAperture(target.valueAsNumber);
  parts.focusSlider.input.oninput = ({ target }) => viewer.focusAt(target.valueAsNumber);
}
