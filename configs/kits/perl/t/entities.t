use v5.36;

use lib 't/lib';

use Fixture           qw(engine entities error subgraph);
use GraphQL::Subgraph qw(cache_tag in_order invalidate);
use Test::More;

my $SDL = <<'SDL';
type Query { top: Int }
type Mutation { touch: Int }
interface Media @key(fields: "id") { id: ID }
type Book implements Media @key(fields: "id") { id: ID }
type Film implements Media @key(fields: "id") { id: ID }
type Shelf @key(fields: "id") { id: ID }
SDL
my $IDS = '__typename ... on Book { id } ... on Film { id } ... on Shelf { id }';

sub named (@names) {
    return map { /(\D+)(\d+)/ ? { __typename => $1, id => $2 } : undef } @names;
}

sub errors ($answer) {
    return { map { $_->{path}[1] => $_->{message} =~ s/\n//r } @{ $answer->{errors} // [] } };
}

my @batches;
my $books = sub ($representations, $) {
    push @batches, join q{ }, map { $_->{id} } @{$representations};
    my $found = in_order($representations, [ map { { id => $_ } } 3, 1 ], 'id');
    return [ map { $representations->[$_]{id} == 2 ? error('Broken') : $found->[$_] } keys @{$found} ];
};
my $subgraph = subgraph($SDL, entities => { Book => $books, Film => sub (@) { die "Down\n" } });
my $answer   = entities($subgraph, $IDS, named(qw(Book1 Film1 Book2 Shelf1 Book4 Nope1 Book3 Book1)));
is_deeply \@batches, ['1 2 4 3 1'], 'one call for a type';
is_deeply $answer->{data}{_entities}, [ named(qw(Book1 - - Shelf1 - - Book3 Book1)) ], 'entities keep their places';
is_deeply errors($answer), { 1 => 'Down', 2 => 'Broken', 5 => '"Nope" is no entity type of this subgraph.' }, 'and so do errors';
is scalar(grep { $_ } @{ entities($subgraph, $IDS, named(('Book1') x 500))->{data}{_entities} }), 500, 'a long list';

for ([ [], qr/one item for each/ ], [ { id => 1 }, qr/an array reference/ ], [ [1], qr/"1" in place of an entity/ ]) {
    my ($returned, $message) = @{$_};
    like errors(entities(subgraph($SDL, entities => { Book => sub (@) { $returned } }), $IDS, named('Book1')))->{0}, $message, "$message";
}

$answer = entities(subgraph($SDL, entities => { Media => sub (@) { [ named(qw(Film1 Shelf2 Book3)) ] } }), $IDS, named(qw(Media1 Media2 Media3)));
is_deeply [ $answer->{data}{_entities}, errors($answer) ], [ [ named(qw(Film1 - Book3)) ], { 1 => '"Shelf" does not implement Media.' } ],
    'an interface with a key';

sub Row::id (@) { return 9 }
my $row  = engine() eq 'Perl' ? bless [], 'Row' : { id => 9 };
my $same = sub (@) { return [$row] };
is_deeply entities(subgraph($SDL, entities => { Book => $same, Film => $same }), $IDS, named(qw(Film9 Book9)))->{data}{_entities},
    [ named(qw(Film9 Book9)) ], 'one object as two types';

is_deeply in_order([ { a => 'x', b => 'yz' }, { a => 'xy', b => 'z' } ], [ { a => 'xy', b => 'z' } ], qw(a b)),
    [ undef, { a => 'xy', b => 'z' } ], 'in_order with a key of two fields';

my $eviction = { kind => 'cache_tag', subgraphs => ['a'], cache_tag => 'top' };
my $tagged   = subgraph(
    $SDL,
    entities   => { Book => $books },
    cache_tags => { Book => sub ($book, $) { return ("book-$book->{id}", 'books') } },
    root       => { top => sub (@) { cache_tag('top'); 1 }, touch => sub (@) { invalidate($eviction); 1 } },
);
is_deeply entities($tagged, $IDS, named(qw(Book2 Book3 Shelf1)))->{extensions},
    { apolloEntityCacheTags => [ [], [qw(book-3 books)], [] ] }, 'tags of entities';
is_deeply $tagged->execute({ query => '{ top }' })->{extensions},            { apolloCacheTags => ['top'] },  'tags of root fields';
is_deeply $tagged->execute({ query => 'mutation { touch }' })->{extensions}, { invalidation => [$eviction] }, 'invalidation';
ok !exists $tagged->execute({ query => '{ __typename }' })->{extensions}, 'none is left for the next answer';

done_testing;
