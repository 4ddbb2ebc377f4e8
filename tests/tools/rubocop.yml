AllCops:
  TargetRubyVersion: 3.1
  NewCops: disable
  SuggestExtensions: false
  UseCache: false

# A GraphQL type documents itself with `description`.
Style/Documentation:
  Enabled: false
