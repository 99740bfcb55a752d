import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import ts from 'typescript';
import { expect, it } from 'vitest';
import { folderWith } from './support/folders.js';

/** The cycles among a folder's modules. Imports of types, re-exports and dynamic imports all count. */
function cyclesIn(folder: string): string[] {
  const cycles: string[] = [];
  const files = readdirSync(folder, { recursive: true, encoding: 'utf8' }).filter((file) =>
    file.endsWith('.ts'),
  );
  const unvisited = new Set(files.sort());

  function visit(file: string, path: string[]): void {
    if (path.includes(file)) cycles.push([...path.slice(path.indexOf(file)), file].join(' > '));
    if (!unvisited.delete(file)) return;
    for (const { fileName } of ts.preProcessFile(readFileSync(join(folder, file), 'utf8')).importedFiles) {
      if (fileName.startsWith('.')) {
        visit(join(dirname(file), fileName.replace(/\.js$/, '.ts')), [...path, file]);
      }
    }
  }
  for (const file of files) visit(file, []);
  return cycles;
}

it('finds no import cycle in the source', () => {
  expect(cyclesIn(join(import.meta.dirname, '../src'))).toEqual([]);
});

it('finds a cycle through every kind of import', () => {
  const folder = folderWith({
    'a.ts': `import type { B } from './b.js';`,
    'b.ts': `export * from './c.js';`,
    'c.ts': `await import('./a.js');`,
  });
  expect(cyclesIn(folder)).toEqual(['a.ts > b.ts > c.ts > a.ts']);
});
