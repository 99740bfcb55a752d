import type { Command } from 'commander';
import { preview } from '../../core/text/text.js';
import type { ConfigFlag, JsonFlag } from '../flags.js';
import { configOption, jsonOption } from '../flags.js';
import { fields, indent } from '../output/layout.js';
import { print, printJson, warn } from '../output/terminal.js';

export function addAgents(program: Command): void {
  program
    .command('agents')
    .description('list the worker agents that the configuration defines; needs no server')
    .addOption(configOption())
    .addOption(jsonOption())
    .action(listAgents);
}

async function listAgents(flags: ConfigFlag & JsonFlag): Promise<void> {
  const { loadConfig } = await import('../../worker/config/load-config.js');
  const config = await loadConfig({ file: flags.config, requireModel: false });
  const agents = config.agents.map(({ name, description, tools, provider, model }) => ({
    name,
    description,
    tools,
    model: model === '' ? '' : `${provider}/${model}`,
  }));
  if (flags.json) {
    printJson({ agents, warnings: config.warnings });
    return;
  }

  for (const { name, description, tools, model } of agents) {
    print(preview(name, 100), 'bold');
    print(indent(preview(description, 200)));
    print(`${indent(fields({ model: model || '(none set)', tools: tools.join(', ') || '(none)' }))}\n`);
  }
  if (agents.length === 0) print('No agents are defined here. `delegate init` makes one.');
  warn(config.warnings);
}
