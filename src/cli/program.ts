import { Command } from 'commander';
import { addAdmin } from './commands/admin.js';
import { addAgents } from './commands/agents.js';
import { addAnswer, addApprove, addDeny } from './commands/answer.js';
import { addApply } from './commands/apply.js';
import { addCancel } from './commands/cancel.js';
import { addCollect } from './commands/collect.js';
import { addDemo } from './commands/demo.js';
import { addDev } from './commands/dev.js';
import { addDiff } from './commands/diff.js';
import { addDoctor } from './commands/doctor.js';
import { addEvents } from './commands/events.js';
import { addGet } from './commands/get.js';
import { addInit } from './commands/init.js';
import { addList } from './commands/list.js';
import { addMcp } from './commands/mcp.js';
import { addRecord } from './commands/record.js';
import { addRun } from './commands/run.js';
import { addServe } from './commands/serve.js';
import { addSteer } from './commands/steer.js';
import { addTranscript } from './commands/transcript.js';
import { addWait } from './commands/wait.js';
import { addWatch } from './commands/watch.js';
import { addWorker } from './commands/worker.js';
import { printable } from './output/terminal.js';
import { VERSION } from './version.js';

/** A command's file imports nothing heavy at its top: Temporal, zod and providers load inside its action. */
const COMMANDS: Record<string, ((program: Command) => void)[]> = {
  'Start here:': [addDemo, addInit, addRun],
  'Follow and control delegations:': [addList, addGet, addWait, addWatch, addSteer, addCancel],
  'Answer a delegation’s requests:': [addApprove, addDeny, addAnswer],
  'Get the work back:': [addDiff, addApply, addCollect],
  'Audit:': [addRecord, addEvents, addTranscript],
  'Serve and operate:': [addDev, addWorker, addServe, addMcp, addAgents, addDoctor, addAdmin],
};

export function createProgram(): Command {
  const program = new Command('delegate')
    .description('Durable, auditable delegation from AI agents to worker agents, on Temporal.')
    .version(VERSION)
    .helpCommand(true)
    .exitOverride()
    .configureOutput({ outputError: (text, write) => write(printable(text)) })
    .showHelpAfterError('Add --help to see the usage.');
  for (const [heading, commands] of Object.entries(COMMANDS)) {
    program.commandsGroup(heading);
    for (const add of commands) add(program);
  }
  return program;
}
