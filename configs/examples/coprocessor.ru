# frozen_string_literal: true

# A coprocessor that authenticates by API key, and grants policies. See docs/coprocessor.md.
#
#   puma --bind tcp://127.0.0.1:8081 coprocessor.ru
require 'json'

CLAIMS = 'apollo::authentication::jwt_claims'
POLICIES = 'apollo::authorization::required_policies'

# Stands for your database.
ACCOUNTS = { 'demo-key' => { 'sub' => 'zoë', 'scope' => 'read', 'roles' => ['billing'] } }.freeze

def authenticate(call)
  key = call['headers']['x-api-key']&.first
  return {} unless key
  return { context: { entries: { CLAIMS => ACCOUNTS[key] } } } if ACCOUNTS.key?(key)

  error = { message: 'The API key is not known.', extensions: { code: 'UNAUTHENTICATED' } }
  { control: { break: 401 }, body: JSON.generate({ errors: [error] }) }
end

def grant_policies(call)
  entries = call['context']['entries']
  roles = entries.dig(CLAIMS, 'roles') || []
  { context: { entries: { POLICIES => entries.fetch(POLICIES, {}).to_h { |name, _| [name, roles.include?(name)] } } } }
end

# A reply repeats the version and the stage, and then has only what is to change.
app = lambda do |env|
  call = JSON.parse(env['rack.input'].read)
  changes = call['stage'] == 'RouterRequest' ? authenticate(call) : grant_policies(call)
  reply = { version: 1, stage: call['stage'], control: 'continue' }.merge(changes)
  [200, { 'content-type' => 'application/json' }, [JSON.generate(reply)]]
end
run app
