import { lstat } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf } from '../../core/errors.js';
import type { JsonObject } from '../../core/text/json.js';
import type { Chat } from '../library/api.js';

const FOLDER = '.delegations';

/**
 * Collects the files of each finished delegation in `content`, and adds `outputs_folder` to it. A failure is
 * reported as `outputs_error`, so that the model still gets the answer.
 */
export async function collectFinished(
  chat: Chat,
  workspace: string,
  content: JsonObject,
): Promise<JsonObject> {
  if (!Array.isArray(content.delegations)) return collectOne(chat, workspace, content);
  const delegations: JsonObject[] = [];
  for (const shown of content.delegations as JsonObject[]) {
    delegations.push(await collectOne(chat, workspace, shown));
  }
  return { ...content, delegations };
}

async function collectOne(chat: Chat, workspace: string, shown: JsonObject): Promise<JsonObject> {
  const { delegation_id: id, status, outputs, outputs_omitted } = shown;
  const hasFiles = Array.isArray(outputs) && (outputs.length > 0 || outputs_omitted !== undefined);
  if (typeof id !== 'string' || !hasFiles || status === 'queued' || status === 'running') return shown;

  const outputs_folder = `${FOLDER}/${id}`;
  try {
    // A workspace is often someone else's repository, whose links may lead anywhere.
    for (const path of [FOLDER, outputs_folder]) {
      const stats = await lstat(join(workspace, path)).catch(() => undefined);
      if (stats?.isSymbolicLink()) throw new Error(`Nothing was collected: ${path} is a link. Remove it.`);
    }
    await chat.collect(id, join(workspace, outputs_folder));
    return { ...shown, outputs_folder };
  } catch (error) {
    return { ...shown, outputs_error: `Could not write the files to ${outputs_folder}. ${messageOf(error)}` };
  }
}
