// Gives a plot's values to the mouse, a finger and the arrow keys.
import { closeCardOnLeaving, showCard } from "./card.js";
import { element, shape, table } from "./dom.js";

// A point has its `series` title, its values `x` and `y`, and its place `cx` and `cy`.
export function addPlotCursor(svg, points, across, up) {
  const stops = [...Map.groupBy(points, ({ x }) => x).values()].sort((a, b) => a[0].x - b[0].x);
  const rings = svg.appendChild(shape("g", { class: "cursor" }));
  let current = null;
  const clear = () => {
    current = null;
    rings.replaceChildren();
  };
  const moveTo = (place) => {
    const [stop, box] = [stops[place], svg.getBoundingClientRect()];
    const rows = stop.map(({ series, y }) => [series, (up.exact ?? up.spell)(y)]);
    const title = `${across.title}: ${(across.exact ?? across.spell)(stop[0].x)}`;
    const contents = [element("p", {}, element("strong", {}, title)), table(["", up.title], rows)];
    showCard(svg, clear, box.left + stop[0].cx, box.top + stop[0].cy, ...contents);
    current = place;
    rings.replaceChildren(...stop.map(({ cx, cy }) => shape("circle", { cx, cy, r: 7 })));
  };
  const onPointer = ({ clientX, clientY }) => {
    const box = svg.getBoundingClientRect();
    // Height counts for little, so that moving along a curve visits its points in turn.
    const distance = ({ cx, cy }) =>
      Math.hypot(box.left + cx - clientX, 0.2 * (box.top + cy - clientY));
    const distances = stops.map((stop) => Math.min(...stop.map(distance)));
    const nearest = distances.indexOf(Math.min(...distances));
    if (nearest !== current) moveTo(nearest);
  };
  svg.addEventListener("pointermove", onPointer);
  svg.addEventListener("pointerdown", onPointer);
  svg.addEventListener("focus", () => current === null && moveTo(0));
  svg.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, Home: -stops.length, End: stops.length }[
      event.key
    ];
    if (!step) return;
    event.preventDefault();
    moveTo(Math.max(0, Math.min((current ?? 0) + step, stops.length - 1)));
  });
  closeCardOnLeaving(svg);
}
