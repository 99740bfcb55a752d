/** Bedrock's ConverseStream API, whose events are binary frames. */
import { gzipSync } from 'node:zlib';
import type { Message, ReplyPart } from '../../src/core/stored/message.js';
import { type SentReply, textIn, toolResult, type Wire } from './wires/wire.js';

function partOf({ text, toolUse, reasoningContent }: any): ReplyPart {
  if (reasoningContent) return { type: 'reasoning', text: reasoningContent.reasoningText.text };
  if (!toolUse) return { type: 'text', text };
  return {
    type: 'tool_call',
    call_id: toolUse.toolUseId,
    tool: toolUse.name,
    args_json: JSON.stringify(toolUse.input),
  };
}

export function readBedrock(body: any): ReturnType<Wire['read']> {
  const messages: Message[] = body.system?.length ? [{ role: 'system', text: textIn(body.system) }] : [];
  for (const { role, content } of body.messages) {
    const blocks = content.filter((block: any) => !block.cachePoint && !block.image);
    if (role === 'assistant') {
      messages.push({ role, parts: blocks.map(partOf) });
      continue;
    }
    for (const { text, toolResult: result } of blocks) {
      messages.push(
        result ? toolResult(messages, result.toolUseId, textIn(result.content)) : { role: 'user', text },
      );
    }
  }
  const tools = (body.toolConfig?.tools ?? []).map((tool: any) => tool.toolSpec.name);
  const images = body.messages
    .flatMap(({ content }: any) => content.flatMap((block: any) => block.image ?? []))
    .map(({ format, source }: any) => ({ mimeType: `image/${format}`, data: source.bytes }));
  return { model: 'bedrock', messages, images, tools, toolChoice: 'auto' };
}

export function writeBedrock({ reasoning, signature, text, calls, finish, usage }: SentReply): Buffer {
  let contentBlockIndex = -1;
  const block = (start: object | undefined, deltas: object[]) => {
    contentBlockIndex++;
    return [
      ...(start ? [frame('contentBlockStart', { contentBlockIndex, start })] : []),
      ...deltas.map((delta) => frame('contentBlockDelta', { contentBlockIndex, delta })),
      frame('contentBlockStop', { contentBlockIndex }),
    ];
  };
  const thinking = [{ reasoningContent: { text: reasoning } }, { reasoningContent: { signature } }];
  return Buffer.concat([
    ...(reasoning === undefined ? [] : block(undefined, thinking)),
    ...(text ? block(undefined, [{ text }]) : []),
    ...calls.flatMap(({ id, tool, args }) =>
      block({ toolUse: { toolUseId: id, name: tool } }, [{ toolUse: { input: args } }]),
    ),
    frame('messageStop', { stopReason: finish === 'tool_calls' ? 'tool_use' : 'end_turn' }),
    frame('metadata', { usage: { inputTokens: usage.input_tokens, outputTokens: usage.output_tokens } }),
  ]);
}

/** Two lengths and their checksum, the headers, the payload, and the checksum of it all. */
function frame(type: string, event: object): Buffer {
  const header = (name: string, value: string) =>
    Buffer.from([name.length, ...Buffer.from(name), 7, 0, value.length, ...Buffer.from(value)]);
  const headers = Buffer.concat([header(':message-type', 'event'), header(':event-type', type)]);
  const payload = Buffer.from(JSON.stringify(event));
  const lengths = Buffer.concat([uint32(16 + headers.length + payload.length), uint32(headers.length)]);
  const content = Buffer.concat([lengths, crc32(lengths), headers, payload]);
  return Buffer.concat([content, crc32(content)]);
}

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

/** Early releases of Node 20 lack `zlib.crc32`, but a gzip stream's trailer starts with the same checksum. */
function crc32(bytes: Buffer): Buffer {
  return gzipSync(bytes).subarray(-8, -4).reverse();
}
