use v5.36;
use utf8;

use lib 't/lib';

use File::Temp;
use Fixture           qw(engine subgraph);
use GraphQL::Subgraph qw(read_sdl);
use Test::More;

sub published ($sdl) {
    return subgraph($sdl)->execute({ query => '{ _service { sdl } }' })->{data}{_service}{sdl};
}

for (
    [ 3,  'key',             'type T @key(fields: "a { b }") { a: Int }' ],
    [ 3,  'external',        'extend type T { a: Int @external }' ],
    [ 3,  'extends',         'type T @extends { a: Int }' ],
    [ 3,  'requires',        'type T { a: Int @requires(fields: "b") }' ],
    [ 3,  'provides',        'type T { a: T @provides(fields: "b") }' ],
    [ 3,  'shareable',       'type T @shareable { a: Int @shareable }' ],
    [ 3,  'inaccessible',    'enum E { A @inaccessible B }' ],
    [ 3,  'tag',             'type T { a(b: Int = 1 @tag(name: ")")): Int }' ],
    [ 3,  'interfaceObject', 'type T @interfaceObject { a: Int }' ],
    [ 3,  'composeDirective', 'extend schema @composeDirective(name: "@a") directive @a(b: Int) repeatable on | OBJECT | ENUM' ],
    [ 3,  'override',        'type T { a: Int @override(from: "b") }' ],
    [ 7,  'override',        'type T { a: Int @override(from: "b", label: "percent(5)") }' ],
    [ 5,  'authenticated',   'scalar S @authenticated' ],
    [ 5,  'requiresScopes',  'type T { a: Int @requiresScopes(scopes: [["a"], ["b"]]) }' ],
    [ 6,  'policy',          'type T { a: Int @policy(policies: [["a"]]) }' ],
    [ 8,  'context',         'type T { a: Int } union U @context(name: "c") = | T' ],
    [ 8,  'fromContext',     'type T { a(b: Int @fromContext(field: "$c { a }")): Int }' ],
    [ 9,  'cost',            'input I { a: Int @cost(weight: 2) }' ],
    [ 9,  'listSize',        'type T { a: [Int!]! @listSize(assumedSize: 5) }' ],
    [ 12, 'cacheTag',        'type T @cacheTag(format: "t-{$key.a}") { a: Int }' ],
    )
{
    my ($minor, $name, $sdl) = @{$_};
    my $link = qq{extend schema \@link(url: "https://specs.apollo.dev/federation/v2.$minor", import: ["\@$name"])};
    is published($sdl), "$sdl\n$link\n", "\@$name is linked at 2.$minor";
}

like published(qq<# \@key\n"\@tag" type Query { """\n\\""" \@policy } """ a: Int \@cost } directive \@cost on FIELD_DEFINITION>),
    qr/import: \[\]/, 'comments, strings and directives of its own are not imported';

my $linked = <<'SDL';
extend schema @link(url: "https://specs.apollo.dev/federation/v2.0", import: [{name: "@key", as: "@id"}])
schema { query: Root }
type A @id(fields: "a") { a: Int }
type B @federation__key(fields: "a") { a: Int }
type C @id(fields: "a", resolvable: false) { a: Int }
type Root { c: C }
SDL
is published($linked), $linked, 'a link of its own is kept';
is_deeply subgraph($linked)->execute({ query => '{ __type(name: "_Entity") { possibleTypes { name } } }' })->{data},
    { __type => { possibleTypes => [ { name => 'A' }, { name => 'B' } ] } }, 'the entities are the types with a resolvable key';

my $extended = subgraph(<<'SDL', root => { node => { __typename => 'T', id => 1 }, size => sub ($args, @) { return $args->{is} } });
extend type Query { size(is: Size = LARGE): Size @deprecated(reason: "Old") }
type Query { node: Named }
enum Size { SMALL } extend enum Size { LARGE }
interface Node { id: ID } interface Named implements Node { id: ID }
type T implements Node { id: ID } extend type T implements Named
SDL
is_deeply $extended->execute({ query => '{ size node { ... on T { id } } }' })->{data}, { size => 'LARGE', node => { id => 1 } },
    'extensions merge, and an enum value may be a default';

for (
    [ qr/no option entitys/,                    'type Query { a: Int }', entitys   => {} ],
    [ qr/names Query, which has no resolvable/, 'type Query { a: Int }', entities  => { Query => sub { } } ],
    [ qr/Query\.b/,                             'type Query { a: Int }', resolvers => { Query => { b => sub { } } } ],
    [ qr/Line 2 of the SDL has an unexpected "/, qq{type Query {\n "a: Int }} ],
    [ qr/lacks a \}/,                           'type Query { a: Int' ],
    [ qr/tpye in place of a definition/,        'tpye Query { a: Int }' ],
    )
{
    my ($message, @arguments) = @{$_};
    like eval { subgraph(@arguments) } // $@, $message, "refused: $message";
}

my $file = File::Temp->new;
print {$file} "\xEF\xBB\xBF\"Malm\xC3\xB6\"\r\ntype Query { a: Int }\r\n";
close $file;
like published(read_sdl("$file")), qr/\A"Malmö"\r\ntype/, 'a file may have a BOM and CRLF';

if (engine() eq 'Perl') {
    my $int    = $extended->schema->name2type->{Int};
    my $query  = GraphQL::Type::Object->new(name => 'Query', fields => { a => { type => $int, resolve => sub { 7 } } });
    my $schema = GraphQL::Schema->new(query => $query);
    is_deeply subgraph($schema->to_doc, schema => $schema)->execute({ query => '{ a _service { __typename } }' }),
        { data => { a => 7, _service => { __typename => '_Service' } } }, 'a schema that is built in code';

    my ($parse, @parsed) = (\&GraphQL::Subgraph::Engine::Perl::parse);
    my $small = subgraph('type Query { a: Int }', root => { a => 1 }, document_cache_size => 10);
    no warnings qw(redefine once);
    local *GraphQL::Subgraph::Engine::Perl::parse = sub ($text) { push @parsed, $text; return $parse->($text) };
    my @answers = map { $small->execute({ query => "{$_:a}" })->{data} } my @aliases = qw(x y x y toolongtokeep x z y x);
    is_deeply \@answers, [ map { { $_ => 1 } } @aliases ], 'each document gives its own answer';
    is "@parsed", '{x:a} {y:a} {toolongtokeep:a} {z:a} {x:a}', 'a document is parsed again only after it has made room';
}

done_testing;
