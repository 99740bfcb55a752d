import { format } from './measures/row.js';
import { mapValues } from './support/statistics.js';

/** Mid tones on no background: an image cannot know whether its page is light or dark. */
const INK = '#737b86';
const COLOURS = { floor: '#9aa2ad', peer: '#c9822b', ours: '#2f7de1' };
const NAMES = { floor: 'Bare Temporal', peer: '@temporalio/ai-sdk', ours: 'durable-delegate' };

const PANEL = { width: 420, height: 140, labels: 140, bars: 190 };
const BAR = { top: 46, height: 18, pitch: 25 };
const COLUMNS = 2;
const FOOTER = 24;

/** A panel of bars for each comparison that the results hold. */
export function drawChart({ machine, quick, size, measures }) {
  const panels = panelsOf(measures, size).filter(({ values }) => values);
  const width = COLUMNS * PANEL.width;
  const height = Math.ceil(panels.length / COLUMNS) * PANEL.height + FOOTER;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" role="img" font-family="system-ui, sans-serif" font-size="13" fill="${INK}">`,
    '<title>durable-delegate beside bare Temporal and @temporalio/ai-sdk</title>',
    ...panels.flatMap(drawPanel),
    text(0, height - 8, `${machine}${quick ? '; a quick run' : ''}`, 'font-size="12"'),
    '</svg>\n',
  ].join('\n');
}

function panelsOf({ throughput, latency, history, memory }, size) {
  const rates = (workload) => throughput && mapValues(throughput.data[workload], (of) => of.per_second);
  const sizes = history && { peer: history.data.peer, ours: history.data.ours };
  const panel = (title, note, unit, values) => ({ title, note, unit, values });
  return [
    panel('Throughput', 'two workspace reads; more is better', '/s', rates('standard')),
    panel('Throughput', 'two tools with effects; more is better', '/s', rates('effects')),
    panel('Median latency', 'two workspace reads; less is better', 'ms', latency?.data.standard),
    panel('Median latency', 'two tools with effects; less is better', 'ms', latency?.data.effects),
    panel('History', '50 steps of 4 KB; less is better', 'MB', sizes),
    panel('Worker memory', `${size.open} open workflows; less is better`, 'MB', memory?.data.open),
  ];
}

function drawPanel({ title, note, unit, values }, index) {
  const [left, top] = [(index % COLUMNS) * PANEL.width, Math.floor(index / COLUMNS) * PANEL.height];
  const longest = Math.max(...Object.values(values));
  const bars = Object.entries(values).flatMap(([name, value], row) => {
    const [x, y] = [left + PANEL.labels, top + BAR.top + row * BAR.pitch];
    const length = Math.round((value / longest) * PANEL.bars);
    const weight = name === 'ours' ? 'font-weight="700"' : '';
    return [
      text(left, y + 14, NAMES[name], weight),
      `<rect x="${x}" y="${y}" width="${length}" height="${BAR.height}" rx="2" fill="${COLOURS[name]}"/>`,
      text(x + length + 6, y + 14, format(value, unit), weight),
    ];
  });
  return [
    text(left, top + 16, title, 'font-size="15" font-weight="700"'),
    text(left, top + 34, note),
    ...bars,
  ];
}

function text(x, y, content, attributes = '') {
  const escaped = content.replace(/[<&]/g, (character) => `&#${character.charCodeAt(0)};`);
  return `<text x="${x}" y="${y}" ${attributes}>${escaped}</text>`;
}
