// The runner's messages are written for a terminal. The page has no flags, and shows no files of Stepbook's own.

/** Only Stepbook's own phrases are listed, so that a flag or a path in a flow's error stays as it is. */
const REWORDINGS: [RegExp, string][] = [
  [/, accept the record with --keep .*?, or fork the run/g, ', or fork the run'],
  [/\nAfter a deploy, --on-changed keep .*/g, ''],
  [/Add --base-url http\S+/g, 'Only a run that is started in a terminal or by a program can be given one.'],
  [/Give --model PROVIDER:ID, or set/g, 'Fill in “Another model”, or set'],
  [/resume with another --model/g, 'fork the run with another model'],
  [/; or scripted:FILE to play a script with no network/g, ''],
  [/(needs a key\. Set [\w ]+) and run again(\.\nThere is a \.env here.*|\.)/g, '$1, and start the viewer again.'],
  [/Name its flow with --flow FILE, or go on from a program/g, 'Only that program can continue it'],
  [/Start a run with --snapshots to have that done/g, 'Only a run that records snapshots can be rewound'],
  [/\nTo fork with the files as they are now, pass --workspace\./g, ''],
  [/Create it, or name another with --workspace/g, 'Create it, and try again'],
  [/Resume it with --envelope FILE --override REASON/g, 'Choose “Continue under a changed envelope”'],
  [/To refuse that call and continue, pass --override .*/g, 'Choose “Continue under a changed envelope”.'],
  [/Say why with --override REASON/g, 'Say why'],
  [/ See its inbox\./g, ''],
  [/^\/.*?\/journal\.ndjson: line (\d+)/gm, 'line $1 of the journal'],
  [/^\/.*?\/journal\.ndjson: /gm, ''],
  [/(cannot (?:read|write)(?: to)?) \/.*?\/journal\.ndjson:/g, '$1 the journal:'],
  [/\n +at .*(\/dist\/bundle\/|node:internal\/).*/g, ''],
]

/** A message of the runner's, with its advice in terms of what the page can do. */
export function inPageTerms(message: string): string {
  return REWORDINGS.reduce((text, [phrase, replacement]) => text.replace(phrase, replacement), message)
}
