import { setImmediate } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { WatchEvent } from '../client/watch.js';
import type { Delegation, OpenRequest } from '../core/public-data.js';
import { eventLine } from '../core/text/event-line.js';
import { preview } from '../core/text/text.js';
import type { Chat } from '../frontends/library/api.js';
import { ask } from './ask.js';
import type { ChatFlags } from './flags.js';
import { showProgress } from './follow.js';
import { ProgressView } from './output/progress.js';
import { requestAdvice, requestText } from './output/requests.js';
import { note, type Style } from './output/terminal.js';
import { canPrompt } from './prompt.js';

export interface LiveOptions {
  flags: ChatFlags;
  signal: AbortSignal;
  after?: string | undefined;
  /** Writes a permanent line, as opposed to a progress line that is redrawn. */
  write: (text: string, style?: Style) => void;
  /** Whether to ask at the terminal, if there is one. */
  attended?: boolean | undefined;
}

const REMARK_CHARS = 300;

/** Shows a delegation's events, text and progress until it ends or the signal fires. Returns its state at that time. */
export async function showLive(chat: Chat, id: string, options: LiveOptions): Promise<Delegation> {
  const { after, signal } = options;
  const display = new LiveDisplay(chat, id, options);
  try {
    for await (const event of chat.watch(id, { after, signal, text: true })) display.take(event);
  } finally {
    await display.close();
  }
  return chat.get(id);
}

class LiveDisplay {
  private readonly view = new ProgressView();
  private readonly stopProgress: () => void;
  /** Output is queued behind prompts, so that nothing is written over a request while a person reads it. */
  private readonly inTurn = pLimit(1);
  /** By request ID: what ends its prompt when somebody else answers. */
  private readonly prompts = new Map<unknown, AbortController>();
  /** What the model has written in the current attempt. */
  private draft = { step: 0, attempt: 0, text: '' };

  constructor(
    private readonly chat: Chat,
    private readonly id: string,
    private readonly options: LiveOptions,
  ) {
    this.stopProgress = showProgress(chat, [id], this.view);
  }

  take(event: WatchEvent): void {
    switch (event.type) {
      case 'subagent_text':
        this.addText(event);
        return;
      case 'subagent_request':
        this.addRequest(event.request as OpenRequest);
        return;
      case 'subagent_answer':
        this.prompts.get(event.request_id)?.abort();
        break;
      case 'subagent_model_call':
        // A retry that wrote no text leaves the failed attempt's in the draft.
        if (Number(event.attempts) > this.draft.attempt) this.draft.text = '';
        break;
      case 'subagent_tool_call':
      case 'subagent_steer':
        this.keepRemark();
    }
    const line = eventLine(event);
    if (line) this.write(line, event.outcome === 'denied' ? 'yellow' : undefined);
  }

  async close(): Promise<void> {
    this.stopProgress();
    for (const prompt of this.prompts.values()) prompt.abort();
    await this.inTurn(() => this.view.clear());
  }

  private addText({ step, attempt, offset, text }: WatchEvent): void {
    if (this.draft.step !== step || this.draft.attempt !== attempt) {
      this.draft = { step: Number(step), attempt: Number(attempt), text: '' };
    }
    // A gap is filled with dots, so that the next piece follows on.
    this.draft.text = this.draft.text.padEnd(Number(offset), '·') + String(text);
    this.view.preview(this.draft.text);
  }

  /** Text before a tool call stays as one line. The answer does not, because the command prints it at the end. */
  private keepRemark(): void {
    if (this.draft.text.trim() !== '') this.write(`  “${preview(this.draft.text, REMARK_CHARS)}”`, 'dim');
    this.draft.text = '';
    this.view.preview('');
  }

  private write(text: string, style?: Style): void {
    void this.inTurn(() => this.view.aside(() => this.options.write(text, style)));
  }

  private addRequest(request: OpenRequest): void {
    const { attended, flags, write } = this.options;
    const settled = new AbortController();
    const { signal } = settled;
    this.prompts.set(request.request_id, settled);
    const show = async (): Promise<void> => {
      write(`\n${requestText(request)}`);
      // When past events are shown, the answer may be the very next one.
      await setImmediate();
      const asked = attended && canPrompt() && (await ask(this.chat, this.id, request, signal));
      if (!asked && !signal.aborted) note(requestAdvice(this.id, request, flags));
    };
    void this.inTurn(() => this.view.aside(show));
  }
}
