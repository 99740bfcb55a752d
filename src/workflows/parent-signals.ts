/** How a child delegation talks to its parent. Both are workflows, so they use signals. */
import {
  condition,
  defineSignal,
  getExternalWorkflowHandle,
  isCancellation,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import type { Journal } from '../core/stored/journal.js';

/** Who asked a question. The reply repeats `serial`. */
export interface Sender {
  from: string;
  serial: number;
}

/** Sends a signal that needs no reply. It does nothing in a root. */
export async function tellParent({ request }: Journal, signal: string, payload: unknown): Promise<void> {
  if (!request.parent) return;
  await getExternalWorkflowHandle(request.parent.delegation_id)
    .signal(signal, payload)
    .catch(() => {
      // The parent has closed, so Temporal is about to cancel this delegation.
    });
}

/** A question and its reply, as a pair of signals. A delegation asks its parent, and replies to its children. */
export class ParentChannel<Question extends object, Reply extends object> {
  private readonly replies = new Map<number, Reply>();
  private serial = 0;

  /** `replyTo` handles a child's question. If it returns `undefined`, no reply is sent. */
  constructor(
    private readonly signals: { question: string; reply: string },
    replyTo: (question: Question & Sender) => Promise<Reply> | Reply | undefined,
  ) {
    setHandler(defineSignal<[{ serial: number }]>(signals.reply), ({ serial, ...reply }) => {
      this.replies.set(serial, reply as Reply);
    });
    const onQuestion = async (question: Question & Sender): Promise<void> => {
      const { from, serial } = question;
      const reply = replyTo(question);
      if (!reply) return;
      try {
        await getExternalWorkflowHandle(from).signal(signals.reply, { ...(await reply), serial });
      } catch {
        // The child has closed, or is being cancelled along with this delegation, so it needs no reply.
      }
    };
    setHandler(defineSignal<[Question & Sender]>(signals.question), onQuestion, {
      unfinishedPolicy: 'ABANDON',
    });
  }

  /** Returns `undefined` if the parent cannot be signalled, or does not reply within `timeoutMs`. */
  async ask(parent: string, question: Question, timeoutMs?: number): Promise<Reply | undefined> {
    const serial = ++this.serial;
    try {
      const from = workflowInfo().workflowId;
      await getExternalWorkflowHandle(parent).signal(this.signals.question, { from, serial, ...question });
    } catch (error) {
      if (isCancellation(error)) throw error;
      return undefined;
    }
    const hasReply = (): boolean => this.replies.has(serial);
    await (timeoutMs === undefined ? condition(hasReply) : condition(hasReply, timeoutMs));
    const reply = this.replies.get(serial);
    this.replies.delete(serial);
    return reply;
  }
}
