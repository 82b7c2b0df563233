import fs from 'node:fs'
import { z } from 'zod'
import { builtInTool } from '../agent/index.js'
import { currentStep } from '../run/index.js'
import { boundsOf } from '../sandbox/index.js'
import { resolveAllowed } from './files/access.js'
import { changeFile, deleteFile } from './files/change.js'
import { list } from './files/list.js'
import { replaceText } from './files/replace-text.js'
import { search } from './files/search.js'
import { assertEncodable, NEW_FILE, readTextFile, shownText, withEndingsOf } from './files/text-file.js'
import { writeFile } from './files/write.js'
import { linesOf, ordinal, pageOf } from './page.js'

const path = z.string()

const FILE = { path: 'Relative to the root of the project' }
const FOLDER = { path: 'A relative path. Leave it out for the whole project' }
const QUERY = {
  ...FOLDER,
  pattern: 'The word or regular expression to look for',
  glob: 'Only files with such names, as in *.js',
}
const NOT_UTF8 =
  '[This file is not UTF-8. Only its ASCII text is sure to be shown correctly, and only that can be edited.]'

/** Tools for the workspace's files. None can access a path outside it, or a secret or hidden file. */
export const repo = {
  read: builtInTool({
    notes: FILE,
    name: 'repo.read',
    description:
      'Read a text file. To read only part of it, give offset, the first line from 1, and limit, the number of lines.',
    input: z.object({ path, offset: ordinal.optional(), limit: ordinal.optional() }),
    readOnly: true,
    run(input) {
      const file = readTextFile(resolveAllowed('read', input.path, boundsOf(currentStep())), input.path)
      if (file.text === '') return '[The file is empty.]'
      const page = pageOf(linesOf(shownText(file)), input)
      return file.encoding === 'latin1' ? `${NOT_UTF8}\n${page}` : page
    },
  }),

  search: builtInTool({
    notes: QUERY,
    name: 'repo.search',
    description: 'Search the text inside the files of the project. Returns each matching line as FILE:LINE:TEXT.',
    input: z.object({ pattern: z.string(), path: path.optional(), glob: z.string().optional() }),
    readOnly: true,
    run: (input, { signal }) => search(input, boundsOf(currentStep()), signal),
  }),

  list: builtInTool({
    notes: FOLDER,
    name: 'repo.list',
    description: 'List the files of the project. Call it with no arguments to see them all.',
    input: z.object({ path: path.optional(), offset: ordinal.optional() }),
    readOnly: true,
    run: (input) => list(input, boundsOf(currentStep())),
  }),

  write: builtInTool({
    notes: FILE,
    name: 'repo.write',
    description: 'Create a file, or replace all of its content.',
    input: z.object({ path, content: z.string() }),
    run(input) {
      writeFile(input)
      return `Wrote ${input.path}.`
    },
  }),

  append: builtInTool({
    notes: FILE,
    name: 'repo.append',
    description: 'Add text to the end of a file, creating it if need be.',
    input: z.object({ path, content: z.string() }),
    run(input) {
      changeFile(input, (file) => {
        const old = fs.existsSync(file) ? readTextFile(file, input.path) : NEW_FILE
        assertEncodable(old, input.content, input.path)
        return { ...old, text: old.text + withEndingsOf(old.text, input.content) }
      })
      return `Appended to ${input.path}.`
    },
  }),

  edit: builtInTool({
    notes: FILE,
    name: 'repo.edit',
    description:
      'Replace exact text in a file that you have read. old_text must occur just once, unless replace_all is set.',
    input: z.object({ path, old_text: z.string().min(1), new_text: z.string(), replace_all: z.boolean().optional() }),
    run(input) {
      changeFile(input, (file) => {
        const old = readTextFile(file, input.path)
        return { ...old, text: replaceText(old, input) }
      })
      return `Edited ${input.path}.`
    },
  }),

  delete: builtInTool({
    notes: FILE,
    name: 'repo.delete',
    description: 'Delete a file.',
    input: z.object({ path }),
    run(input) {
      deleteFile(input)
      return `Deleted ${input.path}.`
    },
  }),
}
