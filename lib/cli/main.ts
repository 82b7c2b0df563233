import fs from 'node:fs'
import yargs from 'yargs'
import { z } from 'zod'
import { Refusal } from '../errors.js'
import { resumeCommand } from './resume.js'
import { runCommand } from './run.js'
import { explain, exitCodeOf } from './report.js'
import { exit, Screen } from './screen.js'

/** Parses the command line, runs its command, and ends the process. */
export async function main(args: string[]): Promise<never> {
  // A reader that has gone, such as `head`, is no reason to lose a run.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined)
  try {
    await yargs(args)
      .scriptName('stepbook')
      .locale('en')
      .parserConfiguration({ 'greedy-arrays': false, 'dot-notation': false, 'parse-positional-numbers': false })
      .command(runCommand)
      .command(resumeCommand)
      .version(version())
      .alias('h', 'help')
      .strict()
      .wrap(Math.min(process.stdout.columns || 100, 120))
      .exitProcess(false)
      .fail((message: string | null, error: Error | undefined) => {
        throw message === null && error ? error : new Refusal('usage', `${message}\nSee stepbook --help.`)
      })
      .parseAsync()
  } catch (error) {
    new Screen().print(...explain(error))
    process.exitCode = exitCodeOf(error)
  }
  return exit()
}

function version(): string {
  const manifest: unknown = JSON.parse(fs.readFileSync(new URL('../../package.json', import.meta.url), 'utf8'))
  return z.object({ version: z.string() }).parse(manifest).version
}
