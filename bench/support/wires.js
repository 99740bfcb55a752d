/** A streamed reply of plain text in each provider's format, with the fields that the real service sends. */

const unnamed = (data) => `data: ${JSON.stringify(data)}\n\n`;
const named = (data) => `event: ${data.type}\n${unnamed(data)}`;
const WORDS = ['The', ' notes', ' say', ' that', ' each', ' step', ' is', ' stored', ' once', '.\n'];

/** About one token. */
export const wordAt = (index) => WORDS[index % WORDS.length];

const completion = { id: 'chatcmpl-B9MHDbslfkBeAs8l4bebGdFOJ6PeG', object: 'chat.completion.chunk' };
const chatChunk = (fields) => unnamed({ ...completion, created: 1741570283, model: 'model', ...fields });
const choice = (delta, finish_reason = null) => ({
  choices: [{ index: 0, delta, logprobs: null, finish_reason }],
});

const response = { id: 'resp_67c9fdcecf488190bdd9a0409de3a1ec', created_at: 1741290958, model: 'model' };
const item = { type: 'message', id: 'msg_67c9fdcf37fc8190ba82116e33fb28c5', role: 'assistant' };

const candidate = (text, tokens, finishReason) =>
  unnamed({
    candidates: [{ content: { parts: [{ text }], role: 'model' }, finishReason, index: 0 }],
    usageMetadata: {
      promptTokenCount: 10,
      candidatesTokenCount: tokens,
      totalTokenCount: 10 + tokens,
      promptTokensDetails: [{ modality: 'TEXT', tokenCount: 10 }],
    },
    modelVersion: 'model',
    responseId: 'mAitaLmkHPPlz7IPvtfUqQ4',
  });

/** `delta` writes the chunk at an index, and `textOf` reads the text of a parsed one. */
export const WIRES = {
  'openai-compatible': {
    opening: chatChunk(choice({ role: 'assistant', content: '' })),
    delta: (index) => chatChunk(choice({ content: wordAt(index) })),
    ending: (tokens) =>
      chatChunk(choice({}, 'stop')) +
      chatChunk({ choices: [], usage: { prompt_tokens: 10, completion_tokens: tokens } }) +
      'data: [DONE]\n\n',
    textOf: (chunk) => chunk.choices[0]?.delta.content,
  },
  openai: {
    opening:
      named({ type: 'response.created', response }) +
      named({ type: 'response.output_item.added', output_index: 0, item }),
    delta: (index) =>
      named({
        type: 'response.output_text.delta',
        sequence_number: index + 2,
        item_id: item.id,
        output_index: 0,
        content_index: 0,
        delta: wordAt(index),
        logprobs: [],
        obfuscation: (index * 2654435761).toString(36),
      }),
    ending: (tokens) =>
      named({ type: 'response.output_item.done', output_index: 0, item }) +
      named({
        type: 'response.completed',
        response: { ...response, usage: { input_tokens: 10, output_tokens: tokens } },
      }),
    textOf: (chunk) => chunk.delta,
  },
  anthropic: {
    opening:
      named({ type: 'message_start', message: { id: 'msg_1', usage: { input_tokens: 10 } } }) +
      named({ type: 'content_block_start', index: 0, content_block: { type: 'text', text: '' } }),
    delta: (index) =>
      named({ type: 'content_block_delta', index: 0, delta: { type: 'text_delta', text: wordAt(index) } }),
    ending: (tokens) =>
      named({ type: 'content_block_stop', index: 0 }) +
      named({ type: 'message_delta', delta: { stop_reason: 'end_turn' }, usage: { output_tokens: tokens } }) +
      named({ type: 'message_stop' }),
    textOf: (chunk) => chunk.delta?.text,
  },
  google: {
    opening: '',
    delta: (index) => candidate(wordAt(index), index + 1),
    ending: (tokens) => candidate('', tokens, 'STOP'),
    textOf: (chunk) => chunk.candidates[0].content.parts[0].text,
  },
};
