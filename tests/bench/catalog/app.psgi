# The stock, on graphql-perl and SQLite.
use v5.36;

use File::Basename qw(dirname);
use lib dirname(__FILE__) . '/../../../configs/kits/perl/lib';

use DBI;
use GraphQL::Subgraph qw(in_order);

my $SDL = <<'GRAPHQL';
type Query { warehouse: String }
type Mutation { restock(id: ID!): Product }
type Product @key(fields: "id") { id: ID!, stock: Int, shelf: String, deliveryDays: Int }
GRAPHQL

sub open_database () {
    my $database = DBI->connect("dbi:SQLite:dbname=$ENV{DATABASE}", '', '', { RaiseError => 1 });
    $database->do('PRAGMA synchronous = OFF');
    return $database;
}

# Starman's workers are forked after this, and each opens the file for itself.
my $setup = open_database();
$setup->do('PRAGMA journal_mode = WAL');
$setup->do('CREATE TABLE stock (id INTEGER PRIMARY KEY, stock INTEGER, shelf TEXT, deliveryDays INTEGER)');
$setup->do(<<"SQL");
WITH RECURSIVE ids (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids WHERE id < $ENV{PRODUCTS})
INSERT INTO stock SELECT id, id % 70, 'Shelf ' || id, 1 + id % 5 FROM ids
SQL
$setup->disconnect;

sub rows ($sql, @ids) {
    state $database = open_database();
    return $database->selectall_arrayref($database->prepare_cached($sql), { Slice => {} }, @ids);
}

sub products ($representations, @) {
    my @ids = map { $_->{id} } @{$representations};
    return in_order($representations, rows('SELECT * FROM stock WHERE id IN (' . join(q{,}, ('?') x @ids) . ')', @ids), 'id');
}

my $restock = sub ($args, @) { return rows('UPDATE stock SET stock = stock + 1 WHERE id = ? RETURNING *', $args->{id})->[0] };

GraphQL::Subgraph->new(sdl => $SDL, root => { restock => $restock }, entities => { Product => \&products })->to_app;
