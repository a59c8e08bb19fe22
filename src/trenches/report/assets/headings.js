// The two lines above the grid: each slicing's name, and each slice's. Hours go by day and hour.
import { byId, element } from "./dom.js";

const [NARROWEST_HEADING, HOUR_WIDTH, DAY_WIDTH, DATE_WIDTH, NAMED_DATE_WIDTH] = [
  16, 22, 44, 84, 130,
];
const dayOf = ({ slicing, name }) => (slicing.isHours && /^(.+) \d\d:00$/.exec(name)?.[1]) || "";

function runsOf(columns) {
  const runs = [];
  for (const column of columns) {
    const last = runs.at(-1)?.[0].slice;
    if (last?.slicing === column.slice.slicing && dayOf(last) === dayOf(column.slice))
      runs.at(-1).push(column);
    else runs.push([column]);
  }
  return runs;
}

function runName(slice, width) {
  const day = dayOf(slice);
  if (!day) return slice.slicing.name;
  if (width >= NAMED_DATE_WIDTH) return `${slice.slicing.name}, ${day}`;
  return width >= DATE_WIDTH ? day : day.slice(-5);
}

export function drawHeadings(columns, offset, room) {
  const [made, ends] = [[], { group: 0, slice: 0 }];
  // A time that is too wide for its column spills over the next ones, which then go without.
  const add = (className, title, textOf, own, least) => {
    const left = Math.max(0, own[0].left - offset);
    const end = Math.min(room, own.at(-1).left + own.at(-1).width - offset);
    const width = Math.max(end - left, least);
    if (width < NARROWEST_HEADING || left < ends[className] - 0.5 || left + width > room + 0.5)
      return;
    ends[className] = left + width;
    const style = { left: `${left}px`, width: `${width}px` };
    made.push(element("div", { className, title, style }, textOf(width)));
  };
  for (const run of runsOf(columns)) {
    const { slice } = run[0];
    const least = dayOf(slice) ? DAY_WIDTH : 0;
    add("group", slice.slicing.name, (width) => runName(slice, width), run, least);
  }
  for (const column of columns) {
    const { name } = column.slice;
    const hourOf = (width) => (width < DAY_WIDTH ? name.slice(-5, -3) : name.slice(-5));
    if (dayOf(column.slice)) add("slice", name, hourOf, [column], HOUR_WIDTH);
    else add("slice", name, () => name, [column], 0);
  }
  byId("headings").replaceChildren(...made);
}
