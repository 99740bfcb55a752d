import { cpus, totalmem } from 'node:os';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';

/** Reads the flags, and keeps the run away from any server, store or key that the environment names. */
export function beginCommand(usage, options) {
  const foreign = /^(TEMPORAL_(?!CLI_PATH$)|DELEGATE_|OTEL_)/;
  for (const name of Object.keys(process.env)) if (foreign.test(name)) delete process.env[name];
  process.env.TEMPORAL_CONFIG_FILE = fileURLToPath(new URL('no-such-profiles.toml', import.meta.url));
  try {
    return parseArgs({ options }).values;
  } catch (error) {
    return refuse(usage, error.message);
  }
}

export function refuse(usage, problem) {
  console.error(`${problem}\nUsage: ${usage}`);
  process.exit(2);
}

export function describeMachine() {
  const cores = cpus();
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
  return `${cores.length} cores of ${cores[0].model.trim()}, ${memory}, ${process.platform}, Node ${process.versions.node}`;
}

/** The first row is the heading. */
export function printTable(rows) {
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => String(row[column]).length)));
  const line = (row) => row.map((cell, column) => String(cell).padEnd(widths[column])).join('  ');
  const rule = widths.map((width) => '-'.repeat(width));
  console.log(`\n${[rows[0], rule, ...rows.slice(1)].map((row) => line(row).trimEnd()).join('\n')}`);
}
