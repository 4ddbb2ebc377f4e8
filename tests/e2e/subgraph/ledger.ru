# frozen_string_literal: true

# Answers after ENV['SECONDS_EACH'], and notes in the file ENV['LEDGER'] which request ran from when to when.
run(lambda do |env|
  start = Time.now.to_f
  id = env['rack.input'].read[/"(id\d+)"/, 1]
  sleep Float(ENV.fetch('SECONDS_EACH'))
  File.write(ENV.fetch('LEDGER'), "#{id} #{start} #{Time.now.to_f}\n", mode: 'a')
  [200, { 'Content-Type' => 'application/json' }, [%({"data":{"echo":"#{id}","store":"#{id}"}})]]
end)
