import type { Command } from 'commander';
import { STEER_BYTES } from '../../core/limits/limits.js';
import type { Delegation } from '../../core/public-data.js';
import { userName } from '../ask.js';
import type { ChatFlags } from '../flags.js';
import { chatCommand, filled } from '../flags.js';
import { onDelegation } from '../on-delegation.js';
import { progressLine } from '../output/format.js';
import { textOrStdin } from '../read-stdin.js';
import { ID_HELP } from '../resolve-id.js';

interface AnswerFlags extends ChatFlags {
  by?: string;
  reason?: string;
  tainted?: boolean;
}

export function addApprove(program: Command): void {
  requestCommand(program, 'approve')
    .description('approve a request, so that its tool call runs once')
    .action((text: string, request: string, { by = userName(), ...flags }: AnswerFlags) =>
      onDelegation(text, flags, {
        act: (chat, id) => chat.approve(id, request, { by }),
        format: confirmation('Approved'),
      }),
    );
}

export function addDeny(program: Command): void {
  requestCommand(program, 'deny')
    .description('deny a request; the worker agent continues without it')
    .option('--reason <text>', 'what the worker agent is told')
    .action((text: string, request: string, { by = userName(), reason, ...flags }: AnswerFlags) =>
      onDelegation(text, flags, {
        act: (chat, id) => chat.deny(id, request, { by, reason }),
        format: confirmation('Denied'),
      }),
    );
}

export function addAnswer(program: Command): void {
  requestCommand(program, 'answer')
    .description("answer a worker agent's question")
    .argument('<answer>', 'the answer, or - for standard input')
    .option('--tainted', 'the answer holds untrusted content')
    .action(async (text: string, request: string, argument: string, flags: AnswerFlags) => {
      const { by = userName(), tainted } = flags;
      const answer = await textOrStdin(argument, STEER_BYTES);
      await onDelegation(text, flags, {
        act: (chat, id) => chat.answer(id, request, answer, { by, tainted }),
        format: confirmation('Answered'),
      });
    });
}

/** The request's ID is required, so that nobody approves a newer request than the one that they read. */
function requestCommand(program: Command, name: string): Command {
  return chatCommand(program, name)
    .argument('<id>', ID_HELP)
    .argument('<request>', "the request's ID, which `delegate get` shows", filled)
    .option('--by <name>', 'who answers, for the audit (default: your user name)', filled);
}

function confirmation(verb: string): (delegation: Delegation) => string {
  return (delegation) => `${verb}. ${delegation.delegation_id}: ${progressLine(delegation)}`;
}
