// The mouse, pen and touch. Nothing changes while the pointer only passes over.

const TAP_SLACK = 6; // CSS pixels.

function listenToPointer(viewer) {
  const { parts, camera, grid } = viewer;
  const { stage } = parts;
  const position = (event) => [event.clientY, event.clientX];
  const shares = (part, [y, x]) => {
    const box = part.getBoundingClientRect();
    return [(y - box.top) / box.height, (x - box.left) / box.width];
  };
  const onStage = (at) => shares(stage, at).map((share, axis) => share * camera.stage[axis]);
  const pan = (from, to) => camera.pan(AXES.map((axis) => onStage(to)[axis] - onStage(from)[axis]));
  const pointers = new Map();
  let gesture;

  stage.onpointerdown = (event) => {
    if (event.button) return;
    stage.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, position(event));
    if (pointers.size > 1) {
      gesture.kind = "pinch";
      return viewer.look(gesture.place); // The first finger may have moved it.
    }
    const kind = parts.divider.contains(event.target) ? "divide" : camera.overflows && !event.shiftKey ? "pan" : "look";
    gesture = { kind, start: position(event), place: viewer.place, moved: event.target === parts.divider.firstChild };
  };

  stage.onpointermove = (event) => {
    const [before, now] = [pointers.get(event.pointerId), position(event)];
    if (!before || !(gesture.moved ||= pointers.size > 1 || distance(now, gesture.start) > TAP_SLACK)) return;
    pointers.set(event.pointerId, now);
    stage.classList.toggle("dragged", gesture.kind !== "divide");
    if (gesture.kind === "look") {
      const perView = clamp(240 / Math.max(...grid), 8, 60);
      viewer.look(AXES.map((axis) => gesture.place[axis] + Math.round((now[axis] - gesture.start[axis]) / perView)));
    } else if (gesture.kind === "divide") {
      const [from, to] = camera.visible;
      viewer.divide((camera.toPicture(onStage(now))[1] - from[1]) / (to[1] - from[1]));
    } else if (pointers.size === 2) {
      const other = [...pointers].find(([id]) => id !== event.pointerId)[1];
      const [from, to] = [before, now].map((at) => AXES.map((axis) => (at[axis] + other[axis]) / 2));
      camera.zoom((camera.scale * (distance(now, other) + 1)) / (distance(before, other) + 1), onStage(from));
      pan(from, to);
    } else {
      pan(before, now);
    }
    viewer.update();
  };

  stage.onpointerup = stage.onpointercancel = (event) => {
    if (!pointers.delete(event.pointerId) || pointers.size) return;
    stage.classList.remove("dragged");
    if (event.type === "pointercancel") return viewer.look(gesture.place); // The page scrolls instead.
    const at = camera.toPicture(onStage(position(event)));
    const inside = AXES.every((axis) => at[axis] >= 0 && at[axis] < camera.size[axis]);
    if (!gesture.moved && gesture.kind !== "pinch" && inside) viewer.focusOn(at);
  };

  // One finger scrolls the page, and two must not.
  stage.addEventListener("touchmove", (event) => pointers.size > 1 && event.cancelable && event.preventDefault(), { passive: false });
  stage.addEventListener("wheel", (event) => {
    const page = document.scrollingElement;
    const fillsThePage = viewer.host.closest(".lfrestore-page") && page.scrollHeight <= page.clientHeight;
    if (!event.ctrlKey && !event.metaKey && !fillsThePage) return;
    event.preventDefault();
    const amount = clamp(event.deltaY * (event.deltaMode ? 16 : 1), -25, 25); // A wheel's notch, or a trackpad's trickle.
    camera.zoom(camera.scale * 2 ** (-amount / 75), onStage(position(event)));
    viewer.update();
  }, { passive: false });

  parts.places.onpointerdown = parts.places.onpointermove = (event) => {
    if (event.type === "pointerdown" && !event.button) parts.places.setPointerCapture(event.pointerId);
    if (!parts.places.hasPointerCapture(event.pointerId)) return;
    viewer.look(shares(parts.places, position(event)).map((share, axis) => Math.floor(share * grid[axis])));
  };
  parts.epis.forEach(({ strip }, axis) => {
    strip.onclick = (event) => viewer.pointAt(viewer.point.with(axis, camera.toPicture(onStage(position(event)))[axis]));
  });
}
