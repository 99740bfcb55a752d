import { z } from 'zod';
import { quote } from '../../core/text/text.js';
import { readArguments, text } from './arguments.js';
import { checkMarkers } from './secret-guard.js';
import { workspaceSpec, type WorkspaceTool } from './tool-shape.js';

const schema = z.object({ file_path: text, content: text });

export const write: WorkspaceTool = {
  spec: workspaceSpec({
    name: 'Write',
    capability: 'local-write',
    description: 'Creates or replaces a file in your workspace. What you write is handed to your caller.',
    properties: {
      file_path: { type: 'string', description: 'Relative to the workspace.' },
      content: { type: 'string' },
    },
    required: ['file_path', 'content'],
    quick: true,
  }),

  async run(args, context) {
    const { workspace } = context;
    const { file_path, content } = readArguments(schema, args);
    const replaced = workspace.find(file_path);
    if (replaced) await checkMarkers(replaced, content, context);
    const bytes = Buffer.from(content);
    return `Wrote ${bytes.length} bytes to ${quote(await workspace.write(file_path, bytes))}.`;
  },
};
