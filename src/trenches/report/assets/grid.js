// The grid: a row for each variant, a column for each slice, and a cursor for mouse and keyboard.
import { closeCardOnLeaving, hideCard, showCard } from "./card.js";
import { chosenGroups, columnAt, laidOut } from "./columns.js";
import {
  CLICK_RATIO,
  data,
  labels,
  METRICS,
  overall,
  slicings,
  titleOf,
  VARIANTS,
} from "./data.js";
import { cellDetails } from "./details.js";
import { byId, element } from "./dom.js";
import { drawHeadings } from "./headings.js";
import { paint, ROW_GAP, rowHeight, stripeHeight } from "./paint.js";
import { change, isCompared, shownVariants, stackedMetrics, state, worstFirst } from "./state.js";

const [scroller, cells] = [byId("scroller"), byId("cells")];
// Only training takes a time column: a saved model has its own, or none.
const HINT = `There are no slices. Give --slice COLUMNS${data.is_progressive ? " or --time COLUMN" : ""} to see them here.`;
let groups = [];
let columns = [];
let cursor = null;

export const shownSlices = () => [overall, ...groups.flat()];

export function drawGrid() {
  byId("row-names").replaceChildren(...shownVariants().map(rowName));
  byId("problem").className = slicings.length > 1 ? "worse" : "faint";
  try {
    groups = chosenGroups();
    const lack = slicings.length > 1 ? "No slice matches." : HINT;
    byId("problem").textContent = groups.length ? "" : lack;
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    byId("problem").textContent = error.message;
  }
  columns = laidOut(groups, scroller.clientWidth);
  byId("order").textContent = orderNote();
  const last = columns.at(-1);
  byId("window").style.width = "0";
  byId("extent").style.width = `${Math.floor(last.left + last.width)}px`;
  const { left, width } = columns[Math.floor(state.scroll)] ?? last;
  scroller.scrollLeft = Math.round(left + width * (state.scroll % 1));
  hideCard();
  repaint();
}

function onScroll() {
  const place = columnAt(columns, scroller.scrollLeft);
  const share = Math.min(
    0.9999,
    (scroller.scrollLeft - columns[place].left) / columns[place].width,
  );
  change({ scroll: Number((place + share).toFixed(4)) });
  repaint();
}

function orderNote() {
  if (columns.length < shownSlices().length)
    return "These are the largest slices of each slicing. Pick one slicing to see all of its slices.";
  if (!worstFirst()) return "";
  const { variant, metric } = worstFirst();
  return metric === CLICK_RATIO
    ? `First come the slices where ${labels[variant]} is off by the most clicks, beyond noise. Click ratio shows how far off.`
    : `First come the slices where ${labels[variant]} adds the most ${METRICS[metric]}, beyond noise.`;
}

function rowName(variant) {
  const name = data.variants[variant];
  const isMarked = isCompared && variant === state.control && name !== "control";
  const named = stackedMetrics().length > 1 ? stackedMetrics() : [];
  const metrics = named.map((metric) => METRICS[metric]).join("\n");
  return element(
    "div",
    { style: { height: `${rowHeight()}px`, paddingBottom: `${ROW_GAP}px` } },
    element("strong", { title: name }, labels[variant] + (isMarked ? " (control)" : "")),
    element("small", { style: { lineHeight: `${stripeHeight()}px` } }, metrics),
  );
}

export function repaint() {
  const [offset, room] = [scroller.scrollLeft, scroller.clientWidth];
  const inView = columns.slice(columnAt(columns, offset), columnAt(columns, offset + room) + 1);
  byId("window").style.width = `${room}px`;
  paint(cells, inView, offset, room, cursor ?? chosenCell());
  drawHeadings(inView, offset, room);
}

function chosenCell() {
  const [title, name] = state.cell;
  const place = title ? columns.findIndex(({ slice }) => titleOf(slice) === title) : -1;
  const row = shownVariants().indexOf(data.variants.indexOf(name));
  return place < 0 || row < 0 ? null : { place, row, column: columns[place] };
}

function choose({ column, row }) {
  change({ cell: [titleOf(column.slice), data.variants[shownVariants()[row]]] });
}

export function showChosenCell() {
  const chosen = chosenCell();
  if (!chosen) return;
  cells.scrollIntoView({ block: "nearest" });
  moveCursor(chosen.place, chosen.row);
}

function clearCursor() {
  cursor = null;
  repaint();
}

function moveCursor(place, row) {
  const { left, width, slice } = columns[place];
  const box = cells.getBoundingClientRect();
  const x = box.left + Math.max(0, left + Math.min(width / 2, 60) - scroller.scrollLeft);
  const y = box.top + (row + 0.5) * rowHeight();
  showCard(scroller, clearCursor, x, y, ...cellDetails(slice, shownVariants()[row]));
  cursor = { place, row, column: columns[place] };
  repaint();
}

function reveal(place, row) {
  const { left, width } = columns[place];
  const end = left + Math.min(width, scroller.clientWidth) - scroller.clientWidth;
  scroller.scrollLeft = Math.min(left, Math.max(scroller.scrollLeft, end));
  const top = cells.getBoundingClientRect().top + row * rowHeight();
  scrollBy(0, Math.min(top - 50, Math.max(0, top + rowHeight() + 10 - innerHeight)));
  moveCursor(place, row);
  choose(cursor);
}

export function showCell(slice, variant) {
  change({ slicing: String(slicings.indexOf(slice.slicing)), pattern: "" });
  scroller.focus({ preventScroll: true });
  reveal(shownSlices().indexOf(slice), shownVariants().indexOf(variant));
}

function onKey(event) {
  const moves = {
    ArrowLeft: [-1, 0],
    ArrowRight: [1, 0],
    ArrowUp: [0, -1],
    ArrowDown: [0, 1],
    PageUp: [-20, 0],
    PageDown: [20, 0],
    Home: [-columns.length, 0],
    End: [columns.length, 0],
  };
  if (event.key === "Escape") change({ cell: [] });
  if (!(event.key in moves)) return;
  event.preventDefault();
  const within = (value, size) => Math.max(0, Math.min(value, size - 1));
  const [across, down] = moves[event.key];
  const { place, row } = cursor ?? { place: columnAt(columns, scroller.scrollLeft), row: 0 };
  reveal(within(place + across, columns.length), within(row + down, VARIANTS.length));
}

function onPointer(event) {
  const place = columnAt(columns, event.offsetX + scroller.scrollLeft);
  const row = Math.min(Math.max(0, Math.floor(event.offsetY / rowHeight())), VARIANTS.length - 1);
  if (place !== cursor?.place || row !== cursor.row) moveCursor(place, row);
  if (event.type === "pointerdown") choose(cursor);
}

export function listenToGrid() {
  scroller.addEventListener("scroll", onScroll);
  scroller.addEventListener("keydown", onKey);
  cells.addEventListener("pointermove", onPointer);
  cells.addEventListener("pointerdown", onPointer);
  closeCardOnLeaving(scroller);
}
