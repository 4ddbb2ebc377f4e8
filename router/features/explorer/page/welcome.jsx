// Offers the examples: in a menu, and in place of the response of a tab that has run nothing. Opening one never runs it.
import { ChevronDownIcon, DropdownMenu, isMacOs, useEditorContext, useSchemaStore } from '@graphiql/react';
import { useEffect, useRef } from 'react';
import { flushSync } from 'react-dom';

export const HINT = `# Ctrl-Space completes, and ${isMacOs ? '⌘' : 'Ctrl'}-Enter runs.\n\n`;

function useOpenExample() {
  const { queryEditor, variableEditor, headerEditor, addTab } = useEditorContext({ nonNull: true });
  const open = ({ query, variables }, hint = '') => {
    const headers = headerEditor.getValue();
    if (!['', HINT.trim()].includes(queryEditor.getValue().trim())) flushSync(addTab);
    queryEditor.setValue(hint + query);
    variableEditor.setValue(variables);
    headerEditor.setValue(headers);
    if (variables) document.querySelector('.graphiql-editor-tools [data-name="variables"]').click();
  };
  return { open, isUntouched: () => queryEditor.getValue() === HINT, isReady: Boolean(queryEditor && variableEditor && headerEditor) };
}

/** A page that opens on a new tab starts with the first query. */
export function useFirstExample(examples, lacksIntrospection) {
  const [first] = lacksIntrospection ? [{ kind: 'query', query: '{\n  __typename\n}\n', variables: '' }] : examples;
  const { open, isUntouched, isReady } = useOpenExample();
  const hasBegun = useRef(false);
  useEffect(() => {
    if (hasBegun.current || !isReady || !first) return;
    hasBegun.current = true;
    if (first.kind === 'query' && isUntouched()) open(first, HINT);
  });
}

function Example({ example: { kind, name, remark } }) {
  return <><span className={`kind ${kind}`}>{kind}</span> <b>{name}</b> <small>{remark}</small></>;
}

export function ExampleMenu({ examples }) {
  const { open } = useOpenExample();
  return examples.length > 0 && (
    <DropdownMenu>
      <DropdownMenu.Button type="button">Examples <ChevronDownIcon aria-hidden="true" /></DropdownMenu.Button>
      <DropdownMenu.Content align="end">
        {examples.map((example, index) => (
          <DropdownMenu.Item key={index} className="example" onSelect={() => setTimeout(open, 0, example)}><Example example={example} /></DropdownMenu.Item>
        ))}
      </DropdownMenu.Content>
    </DropdownMenu>
  );
}

export function Welcome({ examples }) {
  const { open } = useOpenExample();
  const { fetchError } = useSchemaStore();
  return (
    <div className="welcome">
      <h2>Press ▶ to run what is in the editor</h2>
      {fetchError && <><p>The schema could not be read. If the router wants a token, add it under Headers.</p><pre>{fetchError}</pre></>}
      {examples.length > 0 && <p>Or open an example from this schema. Nothing runs until you run it.</p>}
      {examples.map((example, index) => (
        <button key={index} type="button" className="example" onClick={() => open(example)}><Example example={example} /></button>
      ))}
    </div>
  );
}
