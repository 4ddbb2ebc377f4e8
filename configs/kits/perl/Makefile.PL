use v5.36;

use ExtUtils::MakeMaker;

WriteMakefile(
    NAME             => 'GraphQL::Subgraph',
    VERSION_FROM     => 'lib/GraphQL/Subgraph.pm',
    ABSTRACT_FROM    => 'lib/GraphQL/Subgraph.pod',
    AUTHOR           => 'The router authors',
    LICENSE          => 'mit',
    MIN_PERL_VERSION => '5.036',
    PREREQ_PM        => { 'GraphQL' => '0.54', 'JSON::MaybeXS' => 0, 'Plack' => '1.0047' },
    TEST_REQUIRES    => { 'HTTP::Message' => 0 },
    META_MERGE       => { 'meta-spec' => { version => 2 }, prereqs => { runtime => { suggests => { 'GraphQL::Houtou' => '0.05' } } } },
);
