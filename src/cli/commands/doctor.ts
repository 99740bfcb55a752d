import type { Command } from 'commander';
import type { Check } from '../doctor/check.js';
import { EXIT } from '../exit.js';
import type { ConfigFlag, JsonFlag, TemporalFlags } from '../flags.js';
import { addOptions, configOption, jsonOption, temporalOptions } from '../flags.js';
import { print, printJson, type Style } from '../output/terminal.js';

const STYLES: Record<Check['status'], Style> = {
  ok: 'green',
  warning: 'yellow',
  problem: 'red',
  skipped: 'dim',
};
const [STATUS_WIDTH, NAME_WIDTH] = [9, 15];

export function addDoctor(program: Command): void {
  addOptions(program.command('doctor'), [configOption(), jsonOption(), ...temporalOptions()])
    .description(
      'say what is wrong with the configuration, server, workers, keys or store, and how to fix it',
    )
    .action(doctor);
}

async function doctor(flags: ConfigFlag & JsonFlag & TemporalFlags): Promise<void> {
  const { examine } = await import('../doctor/examine.js');
  const checks = await examine(flags);
  const ok = checks.every(({ status }) => status !== 'problem');
  if (!ok) process.exitCode = EXIT.failure;
  if (flags.json) {
    printJson({ ok, checks });
    return;
  }
  for (const { name, status, messages } of checks) {
    const text = messages.join('\n').replaceAll('\n', `\n${' '.repeat(STATUS_WIDTH + NAME_WIDTH)}`);
    print(status.padEnd(STATUS_WIDTH) + name.padEnd(NAME_WIDTH) + text, STYLES[status]);
  }
}
